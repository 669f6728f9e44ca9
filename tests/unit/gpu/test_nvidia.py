from types import SimpleNamespace

import pynvml

from rigbench.gpu.nvidia import NvidiaGpu
from rigbench.gpu.nvidia_calls import FUNCTION_NOT_FOUND
from rigbench.gpu.state import GpuState


def test_an_older_driver_still_names_the_processes_on_its_gpu(monkeypatch):
    def absent(*_):
        raise pynvml.NVMLError(FUNCTION_NOT_FOUND)

    query = "nvmlDeviceGetComputeRunningProcesses"
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer", absent)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetUUID", lambda _: "GPU-1")
    monkeypatch.setattr(pynvml, f"{query}_v2", lambda _: [SimpleNamespace(pid=7)])
    assert GpuState(NvidiaGpu(0, None)).compute_pids() == {7}
