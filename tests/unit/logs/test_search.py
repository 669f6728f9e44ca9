"""The quick searches find what a plain one finds."""

from random import Random

from rigbench.logs.format import all_formats
from rigbench.logs.search import words_in


def test_every_marker_is_found_and_none_that_differs_in_a_digit():
    markers = [marker for kind in all_formats().values() for marker in kind.MARKERS]
    pieces = [*markers, *(f"{marker[:1]}7{marker[1:]}" for marker in markers), *"\n\n12█"]
    random = Random(0)
    for _ in range(300):
        text = "".join(random.choices(pieces, k=random.randrange(60)))
        assert words_in(text, markers) == {marker for marker in markers if marker in text}
