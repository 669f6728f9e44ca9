import os
import platform

from tests.support.nvml import SimulatedNvml
from tests.support.rapl import SimulatedRapl

CPU = "devices/system/cpu"


def test_a_bare_host_has_nulls_with_reasons(ask):
    facts = ask("facts")
    assert facts["hardware"]["cpu_threads"] == os.cpu_count()
    assert facts["hardware"]["cpu_model"] and facts["hardware"]["memory_bytes"] > 2**28
    assert facts["software"]["kernel"] == platform.release()
    assert facts["software"]["docker"] is facts["settings"]["governor"] is None
    assert facts["settings"]["turbo"] is facts["hardware"]["cpu_sockets"] is None
    assert {"docker", "governor", "cpu_energy_j"} <= set(facts["missing"])


def test_a_server_has_its_sockets_gpus_and_settings(ask, sysfs, tmp_path):
    nvml = SimulatedNvml(tmp_path / "nvml", watts=[250, 100])
    nvml.gpus[1].limit_mw, nvml.gpus[1].persistence = 210_000, 1
    with SimulatedRapl(tmp_path / "sys"):
        sysfs({f"{CPU}/cpu{n}/topology/physical_package_id": n % 2 for n in range(4)})
        sysfs({f"{CPU}/intel_pstate/no_turbo": 1, f"{CPU}/smt/active": 1})
        for policy, governor in enumerate(["performance", "powersave"]):
            sysfs({f"{CPU}/cpufreq/policy{policy}/scaling_governor": governor})
        facts = ask("facts", nvml.env)
    assert facts["energy_parts"] == ["cpu", "dram", "gpu"]
    assert facts["hardware"]["cpu_sockets"] == 2
    assert [gpu["uuid"] for gpu in facts["hardware"]["gpus"]] == [gpu.uuid for gpu in nvml.gpus]
    settings = facts["settings"]
    assert (settings["turbo"], settings["smt"]) == (False, True)
    assert settings["governor"] == "performance+powersave"
    capped = settings["gpus"][nvml.gpus[1].uuid]
    assert (capped["power_limit_w"], capped["persistence"]) == (210, True)
    assert facts["software"]["nvidia_driver"] and facts["software"]["cuda_driver"]
