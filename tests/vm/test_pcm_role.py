"""The pcm role on a host in a chroot. PCM's source is a small CMake project."""

import pytest

from tests.support.apt_server import build_deb
from tests.support.vm import requires_guest
from tests.support.vm_chroot import Chroot
from tests.support.vm_guest import PROJECT
from tests.support.vm_image import run

pytestmark = [pytest.mark.vm, pytest.mark.slow, pytest.mark.timeout(1800), requires_guest]

TOOLS = ["ca-certificates", "cmake", "g++", "git", "libssl-dev", "make"]
REFUSING = "#!/bin/sh\necho Error: unsupported processor.\n"
WORKING = f"""#!/usr/bin/python3
import os; os.environ["PCM_LOAD"] = "/"
{(PROJECT / "tests/support/pcm_stand_in.py").read_text()}"""


@pytest.fixture
def new_xeon(tmp_path, server):
    """Its CPU is Intel's, and the distribution's PCM refuses it."""
    cpuinfo = "vendor_id : GenuineIntel\nflags : arch_perfmon\n"
    with Chroot(tmp_path / "guest", cpuinfo=cpuinfo) as guest:
        old = build_deb(guest.folder, "pcm", "1", {"/usr/sbin/pcm": REFUSING})
        guest.use_debian(server, TOOLS, [old])
        guest.variables["pcm_git_url"] = "/srv/pcm"
        yield guest


def publish(guest, **programs):
    """A repository with a tag for each shell script, which the pcm that it builds runs."""
    source = guest.root / "srv/pcm"
    git = ("git", "-C", source, "-c", "user.name=tests", "-c", "user.email=tests@localhost")
    run("git", "init", source)
    (source / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.5)\nproject(pcm CXX)\nadd_executable(pcm pcm.cpp)\n"
        "set_target_properties(pcm PROPERTIES RUNTIME_OUTPUT_DIRECTORY bin)\n"
    )
    for tag, script in programs.items():
        guest.write(f"/opt/{tag}", script, "755")
        (source / "pcm.cpp").write_text(
            f'#include <unistd.h>\nint main(int, char **words) {{ execv("/opt/{tag}", words); }}\n'
        )
        run(*git, "add", ".")
        run(*git, "commit", "-m", tag)
        run(*git, "tag", tag)


def test_a_package_that_refuses_the_cpu_gives_way_to_one_build_of_the_pinned_tag(new_xeon):
    publish(new_xeon, **{"202604": WORKING, "later": REFUSING})
    for changes in (True, False):
        play = new_xeon.playbook("--tags", "pcm")
        assert play.outcomes["pcm"][0] == "ready"
        assert bool(play.changed) == changes

    refused = new_xeon.playbook("--tags", "pcm", pcm_source="git", pcm_git_version="later")
    assert (refused.returncode, refused.outcomes["pcm"][0]) == (2, "failed")
    optional = new_xeon.playbook("--tags", "pcm", pcm_git_version="later")
    assert (optional.returncode, optional.outcomes["pcm"][0]) == (0, "skipped")


def test_a_host_that_cannot_reach_the_source_is_not_failed_over_pcm(new_xeon):
    play = new_xeon.playbook("--tags", "pcm")
    assert (play.returncode, play.outcomes["pcm"][0]) == (0, "skipped")
    assert "too old for this CPU" in play.outcomes["pcm"][1]
    assert "/srv/pcm" in play.outcomes["pcm"][1]
    assert "cmake" not in new_xeon.run("dpkg-query -W").split()
    for source in ("git", "distribution"):
        assert new_xeon.playbook("--tags", "pcm", pcm_source=source).outcomes["pcm"][0] == "failed"
