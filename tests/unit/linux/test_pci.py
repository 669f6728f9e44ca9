from rigbench.linux import pci
from tests.support.vm_gpu import add_device


def test_only_the_hosts_own_nvidia_gpus_count(sysfs):
    add_device(sysfs, "2330", "0x10de", "0x030200", "nouveau")
    add_device(sysfs, "2331", "0x10de", "0x030200", "vfio-pci")
    add_device(sysfs, "22ba", "0x10de", "0x040300")  # A card's sound.
    add_device(sysfs, "2000", "0x1a03", "0x030000")  # The management controller's display.
    assert (pci.gpus(), pci.has_nvswitch()) == (["0x2330"], False)
    add_device(sysfs, "22a3", "0x10de", "0x068000")
    assert pci.has_nvswitch()
