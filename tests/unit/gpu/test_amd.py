"""Which AMD GPUs a host has, which a process sees, and what their files give."""

import errno
import json
import os
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from rigbench.agent.requirements import unmet_for
from rigbench.errors import RigbenchError
from rigbench.gpu import amd, amd_files, amd_topology, discovery, nvidia, tuning
from rigbench.gpu.health import Health, Link
from rigbench.gpu.selection import choose, give, resolve
from rigbench.gpu.state import GpuState
from rigbench.measuring import facts
from rigbench.measuring.hardware import Hardware
from rigbench.model.reason import Reason, Unavailable
from rigbench.model.slurm import GRANT_VARIABLE
from rigbench.paths import project_root
from rigbench.schedulers.slurm.allocation import confine
from rigbench.spec.experiment import load
from rigbench.spec.studies import find_spec
from tests.support.amdgpu import (
    GIB,
    Card,
    SimulatedAmdgpu,
    integrated,
    metrics_table,
    mi250,
    mi300,
    radeon,
)

RECORDINGS = project_root().parent / "shared/recordings/amdgpu"
ROCR, HIP, CUDA = (f"{name}_VISIBLE_DEVICES" for name in ("ROCR", "HIP", "CUDA"))


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"RIGBENCH_SYSFS": str(tmp_path / "sys")})
    os.environ["RIGBENCH_LOCK"] = str(tmp_path / "lock")
    monkeypatch.setattr(amd_topology, "DEVICE_FILES", tmp_path / "dev")
    return lambda cards, **options: SimulatedAmdgpu(tmp_path / "sys", cards, **options)


def watts(gpus):
    return [gpu.power_reader()() for gpu in gpus]


def seen(env):
    return watts(resolve(amd.open_driver(), None, env).gpus)


def why(query, *arguments):
    with pytest.raises(Unavailable) as raised:
        query(*arguments)
    return raised.value.reason


def recorded(root, *names):
    if not RECORDINGS.is_dir():
        pytest.skip("needs the recordings of real cards")
    (drm := root / "sys/class/drm").mkdir(parents=True)
    for number, name in enumerate(names):
        (drm / f"card{number}").symlink_to(next((RECORDINGS / name).glob("card*")))
    return amd.open_driver()


@pytest.mark.parametrize(
    ("name", "power_w", "limit_w", "memory", "expected"),
    [
        ("rx580", 41.045, 201, 4 * GIB, (11, 2, 536870912, 44)),
        ("rx6900xt", 36, 332, 17163091968, (3, 0, 668274688, 56)),
        ("rx7800xt", 32, 280, None, (2, None, None, 24)),
        ("rx9070", 49, 245, None, (25, None, None, 48)),
        ("phoenix", 3.103, None, 4 * GIB, (0, None, 1272893440, 25)),
    ],
)
def test_a_recorded_card(host, tmp_path, name, power_w, limit_w, memory, expected):
    [gpu] = recorded(tmp_path, name).gpus
    assert (watts([gpu]), gpu.highest_limit_w, gpu.memory_bytes) == ([power_w], limit_w, memory)
    assert not gpu.has_counter  # The RX 6900 XT's holds 270 J after nine minutes at 36 W.
    assert gpu.is_integrated == bool(gpu.module_parts) == (name == "phoenix")
    row = GpuState(gpu).poll()
    names = ("utilization_percent", "memory_utilization_percent", "memory_bytes", "temperature_c")
    assert tuple(map(row.get, names)) == expected


def test_recorded_cards_of_one_address_stay_apart_and_an_apu_beside_them_is_left_out(
    host, tmp_path
):
    gpus = recorded(tmp_path, "rx7800xt", "rx9070", "phoenix", "rx580").gpus
    assert watts(gpus) == [32, 49, 41.045]
    assert [gpu.uuid for gpu in gpus] == ["GPU-card0", "GPU-card1", "GPU-pci-0000-09-00-0"]


def test_the_recorded_tables_counter(host, tmp_path):
    [gpu] = recorded(tmp_path, "rx6900xt").gpus
    assert gpu.energy_mj() == 269_953


@pytest.mark.parametrize("content", range(3, 9))
def test_the_counter_is_found_in_each_version(content):
    assert amd_files.energy_mj(metrics_table((1, content), 1234.5)) == 1_234_500


def test_a_table_of_another_form_gives_no_counter():
    for version in [(1, 0), (1, 9), (2, 1), (3, 0)]:
        assert amd_files.energy_mj(metrics_table(version, 5)) is None
    whole = metrics_table((1, 5), 5)
    assert [amd_files.energy_mj(whole[:size]) for size in range(96)] == [None] * 96
    assert amd_files.energy_mj(whole[:4] + b"\xff" * 200) is None


def test_gpus_are_numbered_by_kfd_and_without_it_by_the_bus(host):
    simulated = host([radeon(0xF0 - number, 100 + number) for number in range(11)])
    assert watts(amd.open_driver().gpus) == list(range(100, 111))
    shutil.rmtree(simulated.root / "class/kfd")
    assert watts(amd.open_driver().gpus) == list(range(110, 99, -1))


def test_nvidias_library_without_its_cards_hides_no_amd_gpu(host, tmp_path, monkeypatch):
    unloaded = Reason("no_driver", "NVML did not start")
    broken = SimpleNamespace(problem=unloaded, is_open=False, gpus=[], close=lambda: None)
    monkeypatch.setattr(nvidia, "open_driver", lambda: broken)
    assert discovery.open_driver() is broken
    host([radeon(3, 10)])
    assert watts(discovery.open_driver().gpus) == [10]
    (device := tmp_path / "sys/bus/pci/devices/0000:05:00.0").mkdir(parents=True)
    (device / "vendor").write_text("0x10de\n")
    (device / "class").write_text("0x030200\n")
    assert discovery.open_driver() is broken


def test_a_container_that_asks_for_no_gpu_gets_only_files_that_exist(host, tmp_path):
    host([radeon(3, 10)])
    assert amd.open_driver().passthrough(None).files == {}
    (tmp_path / "dev/dri").mkdir(parents=True)
    for name in ("kfd", "dri/renderD128"):
        (tmp_path / "dev" / name).touch()
    files = amd.open_driver().passthrough(None).files
    assert list(files.values()) == ["/dev/kfd", "/dev/dri/renderD128"]


def test_green_ai_is_skipped_since_its_images_are_nvidias(host):
    host([radeon(3, 10)])
    case = load(find_spec("green_ai")).plan({}, "host")["cases"][0]
    why = "requires 1 GPU, and this host has 0 of NVIDIA's, the only kind that will do"
    assert unmet_for(case, Hardware()) == ("skipped", why)


def test_a_card_of_the_older_driver_is_no_gpu(host):
    host([radeon(3, 10, files={"uevent": "DRIVER=radeon"})], kfd=False)
    assert amd.open_driver().problem.code == "no_device"


def test_an_instinct_without_its_driver_is_named(host, tmp_path):
    (device := tmp_path / "sys/bus/pci/devices/0000:05:00.0").mkdir(parents=True)
    (device / "vendor").write_text("0x1002\n")
    (device / "class").write_text("0x120000\n")
    assert amd.open_driver().problem.fix == "sudo modprobe amdgpu"


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, [10, 20, 30]),
        ({ROCR: "2,0"}, [30, 10]),
        ({ROCR: "2,0", HIP: "1"}, [10]),
        ({ROCR: "2,0", CUDA: "0"}, [30]),
        ({HIP: "1", CUDA: "2"}, [20]),
        ({ROCR: "2", HIP: "2"}, []),
        ({ROCR: " gpu-0000000000ABC002 , 0"}, [20, 10]),
        ({HIP: "GPU-0000000000abc003"}, [30]),
        ({ROCR: "GPU-0000000000abc00"}, []),
        ({ROCR: "1,1,2"}, [20]),
        ({HIP: "1,1,2"}, [20, 30]),
        ({HIP: "0, 1"}, [10]),
        ({ROCR: "0,7,1"}, [10]),
        ({ROCR: ""}, []),
        ({CUDA: ""}, []),
        ({HIP: "-1"}, []),
        ({ROCR: "²"}, []),
    ],
)
def test_the_variables_filter_as_rocm_does(host, env, expected):
    host([radeon(1, 10), radeon(2, 20), radeon(3, 30)])
    assert seen(env) == expected


def test_a_workload_sees_what_it_is_given_whatever_it_inherits(host):
    cards = [integrated(9, 5), radeon(7, 10), Card(2, 20), mi300(3, 30, partitions=2)]
    host(cards + mi250(0x40, 40))
    driver, draw = amd.open_driver(), random.Random(1)
    uuids = [gpu.uuid for gpu in driver.gpus]
    assert len(set(uuids)) == 6
    for _ in range(200):
        inherited = draw.sample([ROCR, HIP, CUDA, "GPU_DEVICE_ORDINAL"], draw.randrange(5))
        env = {name: draw.choice(["", "0", "3,1", "9", "x"]) for name in inherited}
        give(driver, wanted := draw.sample(uuids, draw.randrange(7)), env)
        assert resolve(driver, None, env).ids == wanted
        assert "GPU_DEVICE_ORDINAL" not in env


def test_an_integrated_gpu_beside_a_card_keeps_its_number_and_is_not_handed_out(host):
    host([integrated(9, 5), Card(3, 200)])
    driver = amd.open_driver()
    assert driver.variables(choose(driver, "all", None, {})) == {ROCR: "1"}
    assert (seen({}), seen({HIP: "1"}), seen({HIP: "0"})) == ([200], [200], [])
    with pytest.raises(RigbenchError, match=r"names GPU 0, which this host lacks: it has 1"):
        choose(driver, None, ["0"], {})


def test_gpus_that_a_cgroup_or_a_container_hides_are_not_counted(host, tmp_path):
    simulated = host([radeon(1, 10), radeon(2, 20), radeon(3, 30)])
    simulated.hide(0)
    assert seen({ROCR: "0"}) == [20]
    (tmp_path / "dev/dri").mkdir(parents=True)
    for name in ("kfd", "dri/renderD130"):
        (tmp_path / "dev" / name).touch()
    assert seen({}) == [30]
    simulated.hide(2)
    assert "may use none of the host's AMD GPUs" in Hardware().missing["gpu_energy_j"].text


def test_a_device_of_rocms_without_a_card_voids_the_total(host):
    simulated = host([radeon(1, 10), radeon(2, 20)])
    (simulated.root / "class/drm/card1/device").unlink()
    driver = amd.open_driver()
    assert resolve(driver, None, {}).in_doubt and resolve(driver, None, {HIP: "1"}).in_doubt
    assert seen({HIP: "0"}) == [10]


@pytest.mark.parametrize("serial", [True, False])
@pytest.mark.parametrize("second_w", [0, None])
def test_an_mi250s_second_die_reads_the_firsts_meter(host, serial, second_w):
    cards = mi250(0xD1, 400, serial=serial) + mi250(0xC1, 500, serial=serial)
    cards[1].watts = cards[3].watts = second_w
    host(cards)
    gpus = amd.open_driver().gpus
    assert watts(gpus) == [400, 400, 500, 500]
    assert [gpu.highest_limit_w for gpu in gpus] == [600] * 4


def test_a_second_die_whose_first_is_not_known_has_no_power(host):
    host(mi250(0xC1, 500, serial=False)[1:] + mi250(0xD1, 400, serial=False)[:1])
    second, first = amd.open_driver().gpus
    assert "another die" in why(second.power_reader()).text
    assert len(first.meter_group) == 2  # Its own other die is unseen, and still on its meter.


def test_partitions_are_gpus_with_their_own_memory(host):
    host([mi300(5, 700, partitions=8), mi300(9, 300)])
    driver = amd.open_driver()
    assert watts(driver.gpus) == [700] * 8 + [300]
    assert [gpu.memory_bytes for gpu in driver.gpus] == [24 * GIB] * 8 + [192 * GIB]
    assert why(driver.gpus[3].used_memory_bytes).code == "unsupported"
    assert driver.gpus[3].temperature_c() == 75
    given = choose(driver, None, ["8", "3"], {})
    assert driver.variables(given) == {ROCR: "GPU-0000000000300009,3"}


@pytest.mark.parametrize(
    ("state", "number", "code"),
    [
        ("suspended", errno.EPERM, "unsupported"),
        ("suspended", errno.EBUSY, "unsupported"),
        ("active", errno.EPERM, "unreadable"),
        ("active", errno.ENODEV, "device_lost"),
        ("active", errno.EACCES, "no_permission"),
    ],
)
def test_a_failed_reading_says_why(host, monkeypatch, state, number, code):
    simulated = host([radeon(3, 10, files={"power/runtime_status": state})])
    [gpu] = amd.open_driver().gpus

    def read(descriptor, size, really=os.read):
        if os.readlink(f"/proc/self/fd/{descriptor}").endswith("power1_average"):
            raise OSError(number, os.strerror(number))
        return really(descriptor, size)

    monkeypatch.setattr(os, "read", read)
    reason = why(gpu.power_reader())
    assert reason.code == code
    if state == "suspended":
        control = Path(reason.fix.removeprefix("echo on | sudo tee "))
        assert control.resolve() == simulated.file(0, "power/control")


def test_the_power_file_that_answers_is_used(host):
    host([radeon(3, 77, power_file="power1_input", files={"hwmon/power1_average": ""})])
    assert watts(amd.open_driver().gpus) == [77]


def test_a_power_limit_is_set_in_whole_watts_and_put_back(host):
    simulated = host(mi250(0xC1, 500))
    second = amd.open_driver().gpus[1].uuid
    before = tuning.snapshot()
    assert tuning.apply([second], "33%") == {"gpu_power_limit_w": 185}
    assert simulated.file(0, "hwmon/power1_cap").read_text() == "185000000\n"
    tuning.restore(before)
    assert simulated.file(0, "hwmon/power1_cap").read_text() == "560000000\n"
    with pytest.raises(RigbenchError, match="from 1 to 600 W"):
        tuning.apply([second], 601)


def test_a_clock_lock_is_refused_and_leaves_nothing(host):
    host([radeon(3, 10)])
    before = tuning.snapshot()
    with pytest.raises(RigbenchError, match="cannot lock an AMD GPU's clock"):
        tuning.apply(None, 300, 1500)
    assert tuning.snapshot() == before


def test_health_has_new_errors_and_the_link_at_the_slot(host):
    files = {
        "ras/umc_err_count": "ue: 1\nce: 5\nde: 0",
        "ras/gfx_err_count": "ue: 0\nce: 1",
        "ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R",
        "pcie_replay_count": 3,
    }
    simulated = host([radeon(3, 10, files=files)])
    (simulated.slot(0) / "max_link_speed").write_text("8.0 GT/s PCIe\n")
    (simulated.port(0) / "current_link_speed").write_text("8.0 GT/s PCIe\n")
    (simulated.port(0) / "current_link_width").write_text("4\n")
    [gpu] = amd.open_driver().gpus
    assert (gpu.health.pcie_link(), gpu.health.pcie_max_link()) == (Link(4, 3), Link(16, 3))
    assert (gpu.clock_mhz(), gpu.health.memory_clock_mhz()) == (2100, 1200)
    health = Health(0, gpu.health)
    health.note_load()
    health.note_load()
    simulated.write(0, "ras/umc_err_count", "ue: 2\nce: 9\nde: 0")
    health.finish()
    values = health.values()
    assert (values["new_ecc_uncorrected_errors"], values["new_ecc_corrected_errors"]) == (1, 4)
    assert (values["new_pcie_replays"], values["new_retired_pages"]) == (0, 0)
    assert {name for name, _ in health.flags()} == {"gpu_ecc_error", "gpu_pcie_degraded"}
    simulated.write(0, "ras/umc_err_count", "Query currently inaccessible")
    assert why(gpu.health.ecc_errors).code == "unreadable"


def test_other_users_are_found_by_their_queues(host):
    simulated = host([radeon(1, 10), radeon(2, 20)])
    (queue := simulated.root / "class/kfd/kfd/proc/4242/queues/0").mkdir(parents=True)
    (queue / "gpuid").write_text("1129")
    assert [gpu.compute_pids() for gpu in amd.open_driver().gpus] == [set(), {4242}]


def test_a_user_who_cannot_open_the_gpus_is_told_the_group(host, tmp_path):
    host([radeon(1, 10)])
    assert "usermod -aG render" in amd.open_driver().access_problem().fix
    (tmp_path / "dev/dri").mkdir(parents=True)
    for name in ("kfd", "dri/renderD128"):
        (tmp_path / "dev" / name).touch()
    assert amd.open_driver().access_problem() is None


def test_facts(host):
    simulated = host([mi300(5, 300)])
    (simulated.root / "module/amdgpu").mkdir(parents=True)
    (simulated.root / "module/amdgpu/version").write_text("6.10.5\n")
    os.environ["DOCKER_HOST"] = f"unix://{simulated.root}/no-engine"
    known, uuid = facts.gather(Hardware()), "GPU-0000000000300005"
    assert known["hardware"]["gpus"] == [
        {"uuid": uuid, "index": 0, "name": "AMD Instinct MI300", "memory_bytes": 192 * GIB}
    ]
    assert (known["software"]["amdgpu_driver"], known["energy_parts"]) == ("6.10.5", ["gpu"])
    settings = known["settings"]["gpus"][uuid]
    assert (settings["power_limit_w"], settings["performance_level"]) == (560, "auto")


@pytest.mark.parametrize(
    ("env", "expected", "is_whole"),
    [
        ({ROCR: "2,3"}, [400, 400], True),
        ({ROCR: "2,3", CUDA: "2,3", "GPU_DEVICE_ORDINAL": "2,3"}, [400, 400], True),
        ({CUDA: "0,1"}, [500, 500], True),
        ({ROCR: "3"}, [400], False),
        ({}, [], True),
    ],
)
def test_a_slurm_job_keeps_the_gpus_that_it_was_granted(host, env, expected, is_whole):
    host(mi250(0xC1, 500) + mi250(0xD1, 400))
    os.environ.update(env)
    confine("other jobs may use the node", manages_gpus=True)
    assert seen(os.environ) == expected
    assert json.loads(os.environ[GRANT_VARIABLE])["whole_gpus"] == is_whole
    hardware = Hardware()
    assert watts(hardware.gpus) == expected
    assert hardware.energy_parts == (["gpu"] if expected and is_whole else [])
    if expected:
        given = dict(os.environ)
        give(hardware.driver, hardware.select_gpus(None, ["0"], given), given)
        assert seen(given) == expected[:1]
