from types import SimpleNamespace

import pynvml

from rigbench.gpu.nvidia import FUNCTION_NOT_FOUND, Gpu
from rigbench.gpu.state import GpuState


def test_an_older_driver_still_names_the_processes_on_its_gpu(monkeypatch):
    def absent(_):
        raise pynvml.NVMLError(FUNCTION_NOT_FOUND)

    query = "nvmlDeviceGetComputeRunningProcesses"
    monkeypatch.setattr(pynvml, f"{query}_v3", absent)
    monkeypatch.setattr(pynvml, f"{query}_v2", lambda _: [SimpleNamespace(pid=7)])
    assert GpuState(Gpu("GPU-1", 0, "Tesla K80", None)).compute_pids() == {7}
