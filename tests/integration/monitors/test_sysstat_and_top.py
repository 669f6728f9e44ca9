import os
import sys
import time

import pytest

from rigbench.model.reason import Unavailable
from rigbench.monitors import sysstat

# Sends 2 MB a second to itself and keeps a core busy, then says which process it was.
BUSY = """
import os, socket, time
server = socket.create_server(("127.0.0.1", 0))
sender, (receiver, _) = socket.create_connection(server.getsockname()), server.accept()
open("/proc/self/comm", "w").write("=burner")
start, sent = time.monotonic(), 0
while (now := time.monotonic() - start) < 2.4:
    if sent < now * 2e6:
        sent += sender.send(bytes(20000))
        receiver.recv(20000, socket.MSG_WAITALL)
print(os.getpid(), time.process_time())
"""


@pytest.fixture
def installed():
    try:
        sysstat.find_sysstat()
    except Unavailable:
        pytest.skip("sysstat is not installed")


@pytest.mark.timing
def test_real_sysstat_and_top_see_the_workload(run, timeline, installed, monkeypatch):
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    trial = run([sys.executable, "-c", BUSY], monitors=["sysstat", "top"])
    pid, cpu_s = (trial["folder"] / "stdout.log").read_text().split()
    metrics, cores = trial["metrics"], os.cpu_count()
    share_percent = 100 * float(cpu_s) / metrics["wall_s"]

    assert 0.5 * share_percent / cores < metrics["sysstat_cpu_percent"] <= 100
    assert metrics["sysstat_busiest_core_percent"] >= metrics["sysstat_cpu_percent"] - 1
    rows = timeline(trial, "sysstat")
    assert {f"cpu{core}" for core in range(cores)} <= {row["device"] for row in rows}
    sent = [row for row in rows if row["device"] == "lo" and "sent" in row["metric"]]
    assert max(float(row["value"]) for row in sent) > 1.5e6
    assert 0 < float(sent[0]["time_s"]) < 1.1

    listed = [row for row in timeline(trial, "top") if row["pid"] == pid]
    assert listed[-1]["name"] == "'=burner"
    assert 0.5 * share_percent < max(float(row["cpu_percent"]) for row in listed) < 110


def test_a_trial_shorter_than_an_interval_gives_null(run, installed):
    trial = run("true", monitors=["sysstat"])
    assert trial["metrics"]["sysstat_cpu_percent"] is None
    assert "no whole sysstat interval" in trial["missing"]["sysstat_cpu_percent"]


def test_an_absent_sysstat_names_the_fix(run, monkeypatch):
    monkeypatch.setattr(sysstat, "_SADC_FOLDERS", [])
    trial = run("true", monitors=["sysstat"])
    assert trial["status"] == "ok"
    assert "rigbench provision --tags sysstat" in trial["missing"]["sysstat_cpu_percent"]


def sysstat_result(tmp_path, monkeypatch, spoil=lambda text: text):
    for device in (
        "block/sda/device",
        "block/sdb/device",
        "block/md0",
        "net/eth0/device",
        "net/lo",
    ):
        (tmp_path / "sys/class" / device).mkdir(parents=True)
    header = "# hostname;interval;timestamp;"
    tables = {
        "-u": f"{header}CPU;%iowait;%steal;%idle\n"
        "h;1;11;-1;0;0;100\nh;1;11;0;0;0;100\nh;1;11;1;0;0;100\n"
        "h;1;12;-1;5;1;40\nh;1;12;0;10;2;0\nh;1;12;1;0;0;80\n",
        "-d": f"{header}DEV;rkB/s;wkB/s\n"
        "h;1;11;sda;999;999\nh;1;12;sda;10;1\nh;1;12;sdb;10;1\nh;1;12;md0;20;2\n",
        "-n": f"{header}IFACE;rxkB/s;txkB/s\nh;1;11;eth0;9;9\nh;1;12;eth0;3;4\nh;1;12;lo;50;50\n",
    }
    for option, text in tables.items():
        (tmp_path / f"table{option}").write_text(spoil(text))
    for name, script in {"sadc": 'echo > "$4"; exec sleep 60', "sadf": 'cat "table$5"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path / "sys"))

    monitor = sysstat.Sysstat()
    monitor.start(tmp_path / "monitors", 0.1)
    now = time.monotonic()
    return monitor.stop(now + 0.5, now + 3)


def test_an_impossible_value_voids_its_own_metric_and_gives_no_partial_total(tmp_path, monkeypatch):
    def spoil(text):
        text = text.replace("sdb;10;1", "sdb;nan;1").replace("eth0;3;4", "eth0;3;1.8e16")
        return text.replace("12;1;0;0;80", "12;1;0;0;900")

    result = sysstat_result(tmp_path, monkeypatch, spoil)
    assert {name for name, why in result.missing.items() if "impossible" in why} == {
        "sysstat_busiest_core_percent",
        "sysstat_disk_read_bytes_per_second",
        "sysstat_network_sent_bytes_per_second",
    }
    assert {name for name, value in result.metrics.items() if value is None} == set(result.missing)
    assert result.metrics["sysstat_cpu_percent"] == 55


def test_totals_count_hardware_once_and_only_intervals_inside_the_window(tmp_path, monkeypatch):
    assert sysstat_result(tmp_path, monkeypatch).metrics == {
        "sysstat_cpu_percent": 55,
        "sysstat_busiest_core_percent": 90,
        "sysstat_iowait_percent": 5,
        "sysstat_steal_percent": 1,
        "sysstat_disk_read_bytes_per_second": 20 * 1024,
        "sysstat_disk_write_bytes_per_second": 2 * 1024,
        "sysstat_network_received_bytes_per_second": 3 * 1024,
        "sysstat_network_sent_bytes_per_second": 4 * 1024,
    }
