"""The monitors' formats, on what the real programs print."""

import os
import shutil
import subprocess
from statistics import fmean

import pytest

from rigbench.logs.formats.sar import rows
from tests.support.log_parsing import about, read


def output(*command):
    env = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(command, capture_output=True, text=True, check=True, env=env).stdout


@pytest.mark.skipif(not shutil.which("sadf"), reason="needs sysstat")
def test_real_sar_and_sadf_agree(tmp_path):
    output("sar", "-o", tmp_path / "sa", "1", "1")
    text, table = output("sar", "-A", "-f", tmp_path / "sa"), output("sadf", "-d", tmp_path / "sa")
    [row] = rows(table.splitlines(keepends=True))
    assert (row.kind, row.item) == ("CPU", "all")
    busy = about({"mean_cpu_percent": 100 - float(table.rsplit(";", 1)[1])})
    assert read(text)[:2] == read(table)[:2] == ("sar", busy)


@pytest.mark.skipif(not shutil.which("top") or not os.path.exists("/proc"), reason="needs procps")
def test_real_top():
    text = output("top", "-b", "-n", "2", "-d", "0.1", "-p", str(os.getpid()))
    idle = [float(line.split(",")[3][:-2]) for line in text.splitlines() if "Cpu(s)" in line]
    assert read(text)[:2] == ("top", about({"mean_cpu_percent": 100 - fmean(idle)}))
