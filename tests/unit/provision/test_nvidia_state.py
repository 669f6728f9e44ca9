import pytest

from rigbench.provision import nvidia_state


@pytest.mark.parametrize("flag", [0, 1])
def test_secure_boot_is_read_from_the_firmware(sysfs, program, flag):
    program("dpkg-query", "")
    variable = sysfs / "firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
    variable.parent.mkdir(parents=True)
    variable.write_bytes(bytes([6, 0, 0, 0, flag]))
    assert nvidia_state.read_state().secure_boot == bool(flag)
