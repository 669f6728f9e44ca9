"""A bare Debian 12 virtual machine, which can reach nothing but the ports forwarded to it."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

import pytest

from tests.support.vm_guest import Guest
from tests.support.vm_image import debian_disk, run
from tests.support.waiting import wait_until

_TOOLS = ("mmdebstrap", "qemu-system-x86_64", "qemu-img", "mke2fs", "gpg", "ssh")
requires_guest = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, _TOOLS)),
    reason=f"needs root on Debian, and {', '.join(_TOOLS)}",
)

# Python compiles what it imports from a zip file twice, every time. For Ansible's modules that is
# most of a task's cost under emulation, so the guest keeps the results.
_KEEP_COMPILED = """
import _imp, marshal, os, zipimport

def cached(path, source, compile=zipimport._compile_source):
    file = f"/tmp/.compiled-{os.geteuid()}-{_imp.source_hash(0, source).hex()}"
    try:
        with open(file, "rb") as kept:
            return marshal.loads(kept.read())
    except (OSError, EOFError, ValueError):
        code = compile(path, source)
    with open(file, "wb") as kept:
        kept.write(marshal.dumps(code))
    return code

zipimport._compile_source = cached
"""


class VirtualMachine(Guest):
    def __init__(self, folder: Path):
        super().__init__(folder, "bookworm")
        self._disk = folder / "disk.qcow2"

    def _start_command(self) -> list:
        run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", debian_disk(), self._disk)
        (kernel,) = self.image.glob("boot/vmlinuz-*")
        (initrd,) = self.image.glob("boot/initrd.img-*")
        # With fixed addresses, programs reuse the code that the emulator has already translated.
        options = "root=/dev/vda rw console=ttyS0 quiet mitigations=off norandmaps audit=0"
        return [
            *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64,+rdrand"),
            *("-smp", "1", "-m", "2048", "-display", "none", "-serial", "stdio"),
            *("-kernel", kernel, "-initrd", initrd, "-append", options),
            *("-drive", f"file={self._disk},if=virtio,cache=unsafe"),
            *("-nic", f"user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:{self.port}-:22"),
        ]

    def _prepare(self) -> None:
        self.write("/etc/python3.11/sitecustomize.py", _KEEP_COMPILED)
        self.run("python3 -c pass")  # Renews that file's .pyc before any test lists the files.

    def __exit__(self, *error):
        super().__exit__(*error)
        self._disk.unlink(missing_ok=True)

    def boot_id(self) -> str:
        return self.run("cat /proc/sys/kernel/random/boot_id", check=False).strip()

    def reboot(self) -> None:
        earlier = self.boot_id()
        for tunnel in self._tunnels.values():
            tunnel.kill()
            tunnel.wait()
        self.run("systemctl reboot", check=False)
        wait_until(
            lambda: self._answers() and self.boot_id() not in ("", earlier), "it is back", 600
        )
        self.run("systemctl is-system-running --wait", check=False)
        for socket in Path(self._sockets.name).iterdir():
            socket.unlink(missing_ok=True)  # Ansible's shared connections died with the guest.
        for port in list(self._tunnels):
            self.forward(port)
