import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder_without_sensors(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path / "sys"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
