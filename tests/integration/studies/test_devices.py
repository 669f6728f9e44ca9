"""The harnesses' choices on a GPU host, with stand-ins for the frameworks."""

import platform
import sys
import types
from unittest.mock import MagicMock

import pytest

from rigbench.spec.studies import find_spec

WORKLOADS = find_spec("smoke").parent / "workloads"


@pytest.fixture
def torch(monkeypatch):
    """A CUDA build that can use no GPU."""
    torch = MagicMock(__version__="2.13.0")
    torch.version.cuda, torch.version.hip = "13.0", None
    torch.cuda.is_available.return_value = False
    torch.cuda.device_count.return_value = 1
    torch.device = lambda kind, index=None: kind
    monkeypatch.setitem(sys.modules, "torch", torch)
    for name in ("", ".models", ".models.detection", ".models.detection.ssd"):
        monkeypatch.setitem(sys.modules, f"torchvision{name}", MagicMock())
    for name in ("CUDA_VISIBLE_DEVICES", "LOCAL_RANK"):
        monkeypatch.delenv(name, raising=False)
    return torch


@pytest.fixture
def script(monkeypatch):
    def load(name):
        module = types.ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec((WORKLOADS / f"{name}.py").read_text(), vars(module))
        return module

    return load


@pytest.fixture
def harness(torch, script, tmp_path):
    script("protocol")
    harness = script("torch_harness")
    harness.DEVICE_FILES = harness.SYSFS = tmp_path
    for name in ("nvidiactl", "nvidia0"):
        (tmp_path / name).touch()
    return harness


@pytest.mark.parametrize("visible", [None, "0,1", "GPU-1234"])
def test_auto_fails_with_advice_beside_a_gpu_that_cuda_cannot_use(harness, monkeypatch, visible):
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(SystemExit, match=r"CUDA 13\.0.*580.*rigbench provision"):
        harness.open_device("auto")
    assert harness.open_device("cpu") == "cpu"


@pytest.mark.parametrize("visible", ["", "-1"])
def test_auto_takes_the_cpu_if_the_gpus_are_hidden(harness, monkeypatch, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert harness.open_device("auto") == "cpu"


def test_auto_takes_the_cpu_if_there_is_no_gpu(harness, tmp_path):
    (tmp_path / "nvidia0").unlink()
    assert harness.open_device("auto") == "cpu"


def test_auto_expects_an_amd_card_to_work_only_with_a_rocm_build(
    harness, torch, tmp_path, monkeypatch
):
    (tmp_path / "nvidia0").rename(tmp_path / "kfd")
    (device := tmp_path / "class/drm/card0/device").mkdir(parents=True)
    assert harness.open_device("auto") == "cpu"
    (device / "mem_busy_percent").touch()
    assert harness.open_device("auto") == "cpu"
    with pytest.raises(SystemExit, match=r"no ROCm.*--python"):
        harness.open_device("gpu")
    torch.version.cuda, torch.version.hip = None, "7.0"
    with pytest.raises(SystemExit, match="ROCm supports the GPU"):
        harness.open_device("auto")
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "")
    assert harness.open_device("auto") == "cpu"


def test_auto_takes_the_cpu_with_a_cpu_build(harness, torch):
    torch.version.cuda = None
    assert harness.open_device("auto") == "cpu"


def test_auto_takes_a_gpu_that_works(harness, torch):
    torch.cuda.is_available.return_value = True
    assert harness.open_device("auto") == "cuda"


@pytest.mark.parametrize("wanted", ["auto", "gpu"])
def test_a_gpu_that_is_too_old_for_the_build_fails_with_advice(harness, torch, wanted):
    torch.cuda.is_available.return_value = True
    torch.ones.side_effect = RuntimeError("CUDA error: no kernel image is available\nTo debug")
    with pytest.raises(SystemExit, match=r"\(CUDA error: no kernel image is available\).*Turing"):
        harness.open_device(wanted)


@pytest.mark.parametrize(
    ("machine", "has_cuda", "advice"),
    [
        ("aarch64", False, "its build for arm64 has no CUDA"),
        ("x86_64", False, "`pip: tensorflow[and-cuda]`"),
        ("x86_64", True, "the driver suits this build's CUDA"),
    ],
)
def test_tensorflow_says_why_it_has_no_gpu(script, monkeypatch, machine, has_cuda, advice):
    tensorflow, keras = MagicMock(__version__="2.22.0"), MagicMock()
    tensorflow.config.list_physical_devices.return_value = []
    tensorflow.test.is_built_with_cuda.return_value = has_cuda
    keras.backend.backend.return_value = "tensorflow"
    monkeypatch.setitem(sys.modules, "tensorflow", tensorflow)
    monkeypatch.setitem(sys.modules, "keras", keras)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    script("protocol")
    with pytest.raises(SystemExit) as stopped:
        script("tensorflow_harness").open_device("gpu")
    assert advice in str(stopped.value)
    assert ("and-cuda" in str(stopped.value)) == ("and-cuda" in advice)


def test_mask_rcnn_turns_convolution_tuning_off(harness, torch, script):
    harness.open_device("cpu")
    assert torch.backends.cudnn.benchmark is True
    script("kinds/vision").mask_rcnn(full=True)
    assert torch.backends.cudnn.benchmark is False
