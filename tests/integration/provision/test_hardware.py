import pytest

from rigbench.linux import pci
from rigbench.provision import nvidia_state
from tests.support.vm_gpu import add_device


def test_only_the_hosts_own_nvidia_gpus_count(sysfs):
    add_device(sysfs, "2330", "0x10de", "0x030200", "nouveau")
    add_device(sysfs, "2331", "0x10de", "0x030200", "vfio-pci")
    add_device(sysfs, "22ba", "0x10de", "0x040300")  # A card's sound.
    add_device(sysfs, "2000", "0x1a03", "0x030000")  # The management controller's display.
    assert (pci.gpus(), pci.has_nvswitch()) == (["0x2330"], False)
    add_device(sysfs, "22a3", "0x10de", "0x068000")
    assert pci.has_nvswitch()


@pytest.mark.parametrize("flag", [0, 1])
def test_secure_boot_is_read_from_the_firmware(sysfs, program, flag):
    program("dpkg-query", "")
    variable = sysfs / "firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
    variable.parent.mkdir(parents=True)
    variable.write_bytes(bytes([6, 0, 0, 0, flag]))
    assert nvidia_state.read_state().secure_boot == bool(flag)
