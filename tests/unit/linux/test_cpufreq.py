import json
import platform
from pathlib import Path

import pytest

from rigbench.errors import InputError, RigbenchError
from rigbench.linux import cpufreq
from tests.support.cpufreq import SimulatedCpufreq


@pytest.fixture
def cpus(sysfs, tmp_path, monkeypatch):
    monkeypatch.setattr(cpufreq, "_MODULES", tmp_path / "modules")
    return SimulatedCpufreq(sysfs)


def governors(cpus):
    return [
        text for name, text in sorted(cpus.files().items()) if name.endswith("/scaling_governor")
    ]


@pytest.mark.parametrize(
    ("typed", "meant"), [("pe", "performance"), ("po", "powersave"), (" OnDemand\r", "ondemand")]
)
def test_every_policy_gets_the_governor(cpus, typed, meant):
    assert cpufreq.apply(typed) == {"governor": meant, "scaling_driver": "acpi-cpufreq"}
    assert governors(cpus) == [meant] * 2


def test_each_policy_gets_its_own_values_back(cpus):
    preference = cpus.folder / "policy0/energy_performance_preference"
    preference.write_text("balance_power\n")
    (cpus.folder / "policy0/scaling_setspeed").write_text("<unsupported>\n")
    before, saved = cpus.files(), json.dumps(cpufreq.snapshot(), sort_keys=True)
    cpufreq.apply("performance")
    preference.write_text("performance\n")  # As the kernel does.
    cpufreq.restore(json.loads(saved))
    assert cpus.files() == before


def test_a_governor_that_one_policy_lacks_changes_none(cpus):
    (cpus.folder / "policy1/scaling_available_governors").write_text("performance ondemand\n")
    with pytest.raises(InputError, match=r"policy1 .* performance, ondemand; not 'po'"):
        cpufreq.apply("po")
    assert governors(cpus) == ["schedutil", "ondemand"]


def test_a_governor_that_is_a_module_counts_unless_the_driver_has_its_own(cpus, tmp_path):
    folder = tmp_path / "modules" / platform.release() / "kernel/drivers/cpufreq"
    folder.mkdir(parents=True)
    (folder / "cpufreq_conservative.ko.xz").touch()
    assert cpufreq.apply("conservative")["governor"] == "conservative"
    (cpus.folder / "policy0/scaling_driver").write_text("intel_pstate\n")
    with pytest.raises(InputError, match="driver intel_pstate"):
        cpufreq.apply("conservative")


def test_a_write_that_does_not_hold_fails_and_undoes_the_others(cpus, monkeypatch):
    write = Path.write_text
    monkeypatch.setattr(
        Path, "write_text", lambda path, text: path.parent.name == "policy1" or write(path, text)
    )
    with pytest.raises(RigbenchError, match="reads ondemand after performance was written"):
        cpufreq.apply("performance")
    assert governors(cpus) == ["schedutil", "ondemand"]


def test_an_offline_policy_is_passed_over(cpus):
    (cpus.folder / "policy2/scaling_governor").mkdir(parents=True)  # Reading it fails.
    assert cpufreq.apply("performance")["governor"] == "performance"


@pytest.mark.parametrize(
    ("file", "on", "off"), [("intel_pstate/no_turbo", "0", "1"), ("cpufreq/boost", "1", "0")]
)
def test_turbo_goes_off_and_comes_back(cpus, file, on, off):
    switch = cpus.folder.parent / file
    switch.parent.mkdir(exist_ok=True)
    switch.write_text(on)
    saved = cpufreq.snapshot()
    cpufreq.apply("performance", turbo=False)
    assert switch.read_text().strip() == off
    cpufreq.restore(saved)
    assert switch.read_text().strip() == on


def test_a_missing_turbo_switch_is_not_passed_over(cpus):
    with pytest.raises(RigbenchError, match="no turbo switch"):
        cpufreq.apply("performance", turbo=False)


def test_a_host_without_cpufreq_says_so(sysfs):
    with pytest.raises(RigbenchError, match="no CPU frequency control"):
        cpufreq.apply("performance")
