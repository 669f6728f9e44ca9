"""A BMC's DCMI power reading, through one ipmitool session: in-band, or over the network."""

from __future__ import annotations

import os
import re
import shlex
import struct
import tempfile

from rigbench.linux import programs
from rigbench.meters.sources.named.base import LoginRefused, NamedPowerMeter
from rigbench.meters.sources.named.program import Program, Said
from rigbench.model.meters import NamedMeter
from rigbench.model.reason import Code, Reason, Unavailable

DEVICES = ("/dev/ipmi0", "/dev/ipmi/0", "/dev/ipmidev/0")
REPLY_S = 2  # For which ipmitool waits for one packet.
_LOGIN_S = 20
_GET_POWER_READING = "raw 0x2c 0x02 0xdc 0x01 0x00 0x00"
_READING = struct.Struct("<BH15x")  # DCMI's id and the current watts. The rest is statistics.
_PROMPT = b"ipmitool> "
_BYTES = re.compile(rb"^(?: [0-9a-fA-F]{2})+\s*$", re.MULTILINE)
_COMPLETION = re.compile(r"rsp=0x(\w\w)\): (.*)")
_WRONG_LOGIN = re.compile("RAKP 2 HMAC is invalid|unauthorized name|RAKP 4 message .*")
_CHATTER = re.compile("Loading IANA|Unable to establish|Using best")
_CIPHER_SUITES = ("17", "3")  # Old BMCs lack the first, and new ones the second.
_PRIVILEGES = ("USER", "OPERATOR", "ADMINISTRATOR")  # The least that the BMC will answer.
_INVALID_COMMAND, _INSUFFICIENT_PRIVILEGE = "c1", "d4"


class IpmiMeter(NamedPowerMeter):
    source = "IPMI"

    def __init__(self, entry: NamedMeter, place: int) -> None:
        super().__init__(entry, place, entry.get("host", ""))
        self._entry, self._session = entry, Program()
        self._suites, self._privileges = list(_CIPHER_SUITES), list(_PRIVILEGES)

    def ask(self) -> float:
        if not self._session.is_started:
            self._open()
        self._session.send(_GET_POWER_READING)
        said = self._session.read(3 * REPLY_S, _PROMPT)
        if refusal := _COMPLETION.search(said.stderr.decode(errors="replace")):
            code, meaning = refusal[1], refusal[2].strip()
            if code == _INSUFFICIENT_PRIVILEGE and "host" in self._entry and self._privileges[1:]:
                del self._privileges[0]
                self.hang_up()
                return self.ask()
            if said.exit_code is not None:
                self._session.end()
            if code == _INVALID_COMMAND:
                raise _failure("unsupported", "the BMC has no DCMI power reading; try Redfish")
            raise _failure("unreadable", f"the BMC answered with the code {code}: {meaning}")
        if not said.is_whole or not _BYTES.search(said.stdout):
            self.hang_up()  # It may have been reset, and has then forgotten the session.
            raise _failure("unreadable", "the BMC did not answer")
        return watts_in(said.stdout)

    def interrupt(self) -> None:
        self._session.kill()

    def hang_up(self) -> None:
        if self._session.is_started:
            self._session.send("quit")  # It logs out, since a BMC has few sessions.
            self._session.read(0.2)
            self._session.end()

    def child_cpu_s(self) -> float:
        return self._session.cpu_s()

    def _open(self) -> None:
        if not (ipmitool := programs.find("ipmitool")):
            raise _failure(
                "not_installed", "ipmitool is not installed", "sudo apt install ipmitool"
            )
        for _ in _CIPHER_SUITES:
            said = self._start(ipmitool)
            if said.is_whole and said.exit_code is None:
                return
            self._session.end()
            why = self._why_no_session(said)
            self._suites.append(self._suites.pop(0))
        raise _failure("unreadable", f"no session with cipher suite 17 or 3: {why}")

    def _start(self, ipmitool: str) -> Said:
        """`shell`, since `exec` holds its output back, and some builds let it read only files."""
        entry, words = self._entry, [ipmitool, "-I", "open"]
        if "host" in entry:
            words = [ipmitool, "-I", "lanplus", "-v", "-N", str(REPLY_S), "-R", "1", "-E"]
            words += ["-H", entry["host"], *(["-p", str(entry["port"])] if "port" in entry else [])]
            words += ["-U", entry["user"]] if "user" in entry else []
            words += ["-C", self._suites[0], "-L", self._privileges[0]]
        with tempfile.TemporaryFile(buffering=0) as settings:
            settings.write(b"set history-size 1\n")  # Or it keeps every request in memory.
            env = {"INPUTRC": f"/proc/self/fd/{settings.fileno()}", "TERM": "dumb", "LC_ALL": "C"}
            env |= {"COLUMNS": "200", "IPMITOOL_PASSWORD": entry.get("password", "")}
            text = shlex.join(["exec", *words, "shell"])
            self._session.start(text, env, stdin=True, fds=[settings.fileno()])
        return self._session.read(_LOGIN_S, _PROMPT)

    def _why_no_session(self, said: Said) -> str:
        """Raises, unless another cipher suite may help."""
        text = said.stderr.decode(errors="replace")
        lines = [line.strip("> ") for line in text.splitlines() if not _CHATTER.search(line)]
        why = "; ".join(filter(None, lines))[-300:] or "ipmitool said nothing"
        if wrong := _WRONG_LOGIN.search(text):
            raise LoginRefused(wrong[0])
        if "Could not open device" in text:
            raise _why_no_device()
        if "Get Auth Capabilities error" in text or not said.is_whole:
            hint = "; check `host`, and that IPMI over LAN is on" if "host" in self._entry else ""
            raise _failure("unreadable", f"the BMC did not answer{hint}")
        if "host" not in self._entry or "Could not open socket" in text:
            raise _failure("unreadable", why)
        return why + ("; check `user`" if "RAKP 1" in text else "")


def watts_in(output: bytes) -> float:
    """Its flag for "measuring" is ignored, as some BMCs clear it beside a sound reading."""
    reply = bytes.fromhex(b"".join(_BYTES.findall(output)).decode())
    if len(reply) < _READING.size or reply[0] != 0xDC:
        raise _failure("unreadable", f"the BMC's reply is not DCMI's: {reply[:24].hex(' ')}")
    return float(_READING.unpack_from(reply)[1])


def _why_no_device() -> Unavailable:
    """ipmitool names only the fault of the last path that it tried."""
    if device := next(filter(os.path.exists, DEVICES), None):
        text = f"this user may not open {device}; run with -b, or give the BMC's `host`"
        return _failure("no_permission", text)
    text = f"there is no {DEVICES[0]}: the driver is not loaded, or the host has no BMC"
    return _failure("no_driver", text, "sudo modprobe -a ipmi_si ipmi_devintf")


def _failure(code: Code, text: str, fix: str | None = None) -> Unavailable:
    return Unavailable(Reason(code, text, fix))


create = IpmiMeter
