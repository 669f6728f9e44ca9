import os
import subprocess
import sys

from tests.support.nvml import DRIVER_MISMATCH, SimulatedNvml
from tests.support.rapl import SimulatedRapl

CPU = "devices/system/cpu"


def about(findings, topic):
    return [(each["state"], each["fix"]) for each in findings if each["topic"] == topic]


def test_what_is_missing_comes_with_its_command(ask, sysfs):
    sysfs({"bus/pci/devices/0/vendor": "0x10de", "bus/pci/devices/0/class": "0x030200"})
    findings = ask("doctor", {"LOGNAME": "ada", "RIGBENCH_CONTAINER_RUNTIME": "docker"})
    assert about(findings, "GPU energy") == [("missing", "rigbench provision --tags nvidia")]
    docker = "rigbench provision --tags docker -e user=ada"
    assert about(findings, "containers") == [("missing", docker)]
    assert about(findings, "CPU energy")[0][0] == "missing"
    assert all(each["detail"] for each in findings)


def test_a_driver_mismatch_is_fixed_by_a_reboot(ask, tmp_path):
    nvml = SimulatedNvml(tmp_path / "nvml", init_error=DRIVER_MISMATCH)
    assert about(ask("doctor", nvml.env), "GPU energy") == [("missing", "sudo reboot")]


def test_noise_comes_with_its_command(ask, sysfs, tmp_path):
    nvml = SimulatedNvml(tmp_path / "nvml", watts=[250, 100])
    quiet, noisy = nvml.gpus
    quiet.persistence = 1
    noisy.limit_mw, noisy.process, noisy.clock_events = 210_000, os.getpid(), 0x40
    with SimulatedRapl(tmp_path / "sys"):
        sysfs({f"{CPU}/cpufreq/policy0/scaling_governor": "powersave", f"{CPU}/cpufreq/boost": 1})
        sysfs({"class/power_supply/BAT0/status": "Discharging"})
        findings = ask("doctor", nvml.env)
    for part in ("CPU", "DRAM", "GPU"):
        assert about(findings, f"{part} energy") == [("ok", None)]
    assert about(findings, "governor") == [
        ("noise", "rigbench provision --tags governor -e governor=performance")
    ]
    assert about(findings, "turbo")[0][0] == about(findings, "battery")[0][0] == "noise"
    assert about(findings, "GPU 0") == []
    in_use, hot, persistence, limit = (fix for _, fix in about(findings, "GPU 1"))
    assert f"-p {os.getpid()}" in in_use and hot is None
    assert persistence == f"sudo nvidia-smi -i {noisy.uuid} -pm 1"
    assert limit == f"sudo nvidia-smi -i {noisy.uuid} -pl 300"


def test_a_busy_process_is_noise(ask):
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as burner:
        try:
            findings = ask("doctor")
        finally:
            burner.kill()
    assert about(findings, "other processes")[0][0] == "noise"
