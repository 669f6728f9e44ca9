"""`ignore:` leaves out what git would."""

import itertools
import random

import pytest

from rigbench.spec.ignore_patterns import IgnorePatterns
from tests.support.git import git, needs_git, write

STEPS = ("a", "b", "*", "**", "*.x", "?", "[ab]", "[!a]", "c.x", "a*", "END", "\\!n")
NAMES = ("c.x", "b", "!n", "END")


@needs_git
def test_random_patterns_leave_out_the_files_that_git_does(tmp_path):
    folders = [
        "".join(each) for n in range(3) for each in itertools.product(("a/", "d.x/"), repeat=n)
    ]
    files = [folder + name for folder in folders for name in NAMES]
    chance, sets = random.Random(1), {}
    for number in range(120):
        patterns = sets[tmp_path / str(number)] = [
            chance.choice(("", "", "!"))
            + chance.choice(("", "", "/"))
            + "/".join(chance.choices(STEPS, k=chance.choice((1, 1, 2, 3))))
            + chance.choice(("", "", "/"))
            for _ in range(chance.randint(1, 5))
        ]
        write(
            tmp_path / str(number), dict.fromkeys(files, "") | {".gitignore": "\n".join(patterns)}
        )
    git(tmp_path, "init", "-q")
    kept = set(git(tmp_path, "ls-files", "-zo", "--exclude-standard").split("\0"))
    for folder, patterns in sets.items():
        ours = {name for name in files if not IgnorePatterns(patterns).leaves_out_all(name, False)}
        assert ours == {name for name in files if f"{folder.name}/{name}" in kept}, patterns


@pytest.mark.parametrize("pattern", ["a\\", "[z-a]", "[a"])
def test_what_git_would_pass_over_in_silence_is_refused(pattern):
    with pytest.raises(ValueError, match="is not a pattern"):
        IgnorePatterns([pattern])
