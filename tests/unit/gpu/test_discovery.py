import sys
from types import SimpleNamespace

import pytest

from rigbench import gpu
from rigbench.gpu import discovery, nvidia
from rigbench.model.reason import Reason

VENDOR = """
from types import SimpleNamespace

def open_driver():
    return SimpleNamespace(vendor="acme", problem=None)
"""


@pytest.mark.parametrize(
    ("code", "vendor"), [(None, "nvidia"), ("no_driver", "nvidia"), ("no_device", "acme")]
)
def test_a_new_vendors_file_serves_a_host_without_nvidia_gpus(tmp_path, monkeypatch, code, vendor):
    (tmp_path / "acme.py").write_text(VENDOR)
    monkeypatch.setattr(gpu, "__path__", [*gpu.__path__, str(tmp_path)])
    driver = SimpleNamespace(vendor="nvidia", problem=code and Reason(code, ""), close=lambda: None)
    driver.is_open = not code
    monkeypatch.setattr(discovery.pci, "gpus", lambda: [] if code == "no_device" else ["0x2330"])
    monkeypatch.setattr(nvidia, "open_driver", lambda: driver)
    assert discovery.open_driver().vendor == vendor
    sys.modules.pop("rigbench.gpu.acme", None)
