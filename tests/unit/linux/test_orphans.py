import os
import subprocess
import sys

from rigbench.linux.orphans import OWNER_VARIABLE, with_variable

# As setproctitle does, it overwrites the start of its environment with zeros.
RETITLED = """
import ctypes, sys
ctypes.memset(ctypes.POINTER(ctypes.c_void_p).in_dll(ctypes.CDLL(None), "environ")[0], 0, 4)
print(flush=True)
sys.stdin.read()
"""


def test_a_process_that_has_set_its_title_is_still_known_by_its_variable():
    owner = os.urandom(8).hex()
    env = {"FIRST": "room for a title", **os.environ, OWNER_VARIABLE: owner}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-Sc", RETITLED], env=env, **pipes) as process:
        process.stdout.readline()
        assert list(with_variable(OWNER_VARIABLE, owner.__eq__)) == [process.pid]
