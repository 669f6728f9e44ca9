import subprocess

import pytest

from tests.support.repository import copy_tree


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree, committed or not, as a git repository."""
    folder = tmp_path_factory.mktemp("repository")
    copy_tree(folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "All"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)
    return folder
