"""Proofs fail when they should. The tests on guests show them pass on the real thing."""

import pytest

from rigbench.errors import RigbenchError
from rigbench.provision import container_proofs, proofs
from tests.support.vm_gpu import add_device, shared_library

LISTING = "echo 'GPU 0: NVIDIA H100 (UUID: GPU-1)'; echo '  MIG 1g.10gb Device 0: (UUID: MIG-2)'"


@pytest.mark.parametrize(("mode", "passes"), [(0o440, True), (0o400, False), (0o444, False)])
def test_rapl_must_be_readable_to_the_group_and_to_no_one_else(tmp_path, sysfs, mode, passes):
    (tmp_path / "msr").write_bytes(bytes(32))
    for zone, zone_mode in (("intel-rapl:0", 0o440), ("intel-rapl:0:0", mode)):
        counter = sysfs / "class/powercap" / zone / "energy_uj"
        counter.parent.mkdir(parents=True)
        counter.write_text("7\n")
        counter.chmod(zone_mode)
    if passes:
        assert "can read 2 RAPL" in proofs.prove_msr(counter.group(), tmp_path / "msr")
    else:
        with pytest.raises(RigbenchError, match="intel-rapl:0:0/energy_uj is not readable"):
            proofs.prove_msr(counter.group(), tmp_path / "msr")


@pytest.mark.parametrize(
    ("cpu", "skipped", "message"),
    [
        ("AuthenticAMD", True, "no Intel CPU"),
        ("GenuineIntel hypervisor", True, "hypervisor hides"),
        ("GenuineIntel arch_perfmon", False, "set pcm_source to git"),
    ],
)
def test_pcms_refusal_is_a_failure_only_if_the_hardware_is_there(
    tmp_path, program, cpu, skipped, message
):
    program("pcm", "echo Error: unsupported processor. >&2; exit 1")
    (tmp_path / "cpuinfo").write_text(cpu)
    with pytest.raises(RigbenchError, match=message) as raised:
        proofs.prove_pcm(tmp_path / "cpuinfo")
    assert isinstance(raised.value, proofs.NothingToProve) == skipped


def test_another_failure_of_pcm_does_not_ask_for_a_newer_one(tmp_path, program):
    program("pcm", "echo PMU is occupied by other application >&2; exit 1")
    (tmp_path / "cpuinfo").write_text("GenuineIntel arch_perfmon")
    with pytest.raises(RigbenchError, match="another program holds") as raised:
        proofs.prove_pcm(tmp_path / "cpuinfo", may_be_too_old=True)
    assert not isinstance(raised.value, proofs.NothingToProve)


@pytest.fixture
def gpu(sysfs, program):
    add_device(sysfs, "2330", "0x10de", "0x030200")
    (sysfs / "module/nvidia").mkdir(parents=True)
    (sysfs / "module/nvidia/version").write_text("580.1.2\n")
    program("nvidia-smi", LISTING)


def test_a_gpu_that_the_driver_misses_fails(gpu, sysfs):
    add_device(sysfs, "2331", "0x10de", "0x030200")
    with pytest.raises(RigbenchError, match="drives 1 of the 2 GPUs"):
        proofs.prove_nvidia_driver()


def test_a_healthy_nvidia_smi_is_not_enough_if_cuda_does_not_start(gpu, tmp_path, monkeypatch):
    shared_library(tmp_path / "libcuda.so.1", "int cuInit(int flags) { return 802; }")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    with pytest.raises(RigbenchError, match=r"error 802.*nvidia-fabricmanager"):
        proofs.prove_nvidia_driver()


def test_fabric_manager_of_another_version_fails(gpu, sysfs, program):
    add_device(sysfs, "22a3", "0x10de", "0x068000")
    program("nv-fabricmanager", "echo Fabric Manager version is : 580.1.3")
    with pytest.raises(RigbenchError, match=r"is 580\.1\.3: install 580\.1\.2"):
        proofs.prove_nvidia_driver()


@pytest.mark.parametrize(
    ("version", "ending"), [("20.10.24", "too old for CDI"), ("28.3.0", "and CDI")]
)
def test_cdi_is_proved_where_the_engine_has_it_and_the_image_is_removed(
    gpu, program, version, ending
):
    program("dockerd", "")
    program("ldd", "")
    program(
        "docker",
        f'case "$1" in version) echo {version} ;; import) echo id ;; run) {LISTING} ;; esac',
    )
    assert container_proofs.prove_gpu_containers().endswith(ending)
    assert program.calls()[-1] == "docker rmi id"


@pytest.mark.parametrize(
    ("root", "status", "is_said"),
    [
        ("/big", "[[driver-type io.containerd.snapshotter.v1]]", True),
        ("/big", "[[Backing Filesystem extfs]]", False),
        ("/var/lib/docker", "[[driver-type io.containerd.snapshotter.v1]]", False),
    ],
)
def test_images_that_data_root_does_not_hold_are_told_of(program, root, status, is_said):
    program("ldd", "")
    program("docker", f"case $1 in run) echo proof ;; info) echo {root}; echo '{status}' ;; esac")
    assert ("not in /big" in container_proofs.prove_docker(None)) == is_said
