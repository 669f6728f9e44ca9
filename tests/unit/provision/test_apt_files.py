from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.provision import apt_files

URL = "https://vendor.invalid/linux/debian"
PIECES = ["deb ", "[a=b] ", f"{URL} ", "http://o ", "x ", "\n", "\n\n", "\r\n", "#", " "]
PIECES += ["Types: deb\n", "URIs: ", "Suites: x\n"]


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(PIECES), max_size=25).map("".join),
    st.sampled_from([".list", ".sources"]),
)
def test_pruning_removes_just_the_unwanted_entries(text, suffix):
    file = Path("x" + suffix)
    pruned = apt_files.without(file, text, lambda url: url == URL)
    others = [entry for entry in apt_files.entries(file, text) if entry.url != URL]
    assert {(x.url, x.suite) for x in apt_files.entries(file, pruned)} == {
        (x.url, x.suite) for x in others
    }
    assert apt_files.without(file, text, lambda url: False) == text
