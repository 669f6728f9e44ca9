"""Any command that prints watts, as for a PDU's outlet or a plug."""

from __future__ import annotations

import re
from contextlib import suppress

from rigbench.meters.sources.named.base import NamedPowerMeter
from rigbench.meters.sources.named.program import Program, Said
from rigbench.model.meters import NamedMeter
from rigbench.model.reason import Code, Reason, Unavailable
from rigbench.text import decode, to_float

PASSWORD_VARIABLE = "RIGBENCH_METER_PASSWORD"
TIMEOUT_S = 8.0  # snmpget gives up after 6 s, and says why.
_WATTS = re.compile(
    r'\s*("?)\s*([-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,3})?)\s*(?:w|watts?)?\s*\1\s*',
    re.ASCII | re.IGNORECASE,
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_PLAIN_WORD = re.compile(r"[(\"']?([A-Za-z][a-z]{0,14}|[A-Z]{2,5}|\d{1,3})[)\"']?[.,:;]?")
_MOST_WORDS = 20
_HIDDEN = "***"
_EXIT_CODES = {126: "a program of it cannot be run", 127: "a program of it is not installed"}


class CommandMeter(NamedPowerMeter):
    source = "a command"

    def __init__(self, entry: NamedMeter, place: int) -> None:
        super().__init__(entry, place)
        self._text, self._password = entry["command"], entry.get("password", "")
        self._program = Program()
        self._has_run = False

    def ask(self) -> float:
        self._has_run = True
        self._program.start(self._text, {PASSWORD_VARIABLE: self._password})
        try:
            said = self._program.read(TIMEOUT_S)
        finally:
            self._program.end()
        if said.exit_code == 0 and (watts := watts_in(said.stdout)) is not None:
            return watts
        code: Code = "not_installed" if said.exit_code == 127 else "unreadable"
        raise Unavailable(Reason(code, f"its command {self._fault(said)}"))

    def interrupt(self) -> None:
        self._program.kill()

    def hang_up(self) -> None:
        if self._has_run:
            self._program.end_daemons()
            self._has_run = False

    def child_cpu_s(self) -> float:
        return self._program.cpu_s()

    def _fault(self, said: Said) -> str:
        if said.exit_code is None:
            return f"was killed, printed too much, or did not end within {TIMEOUT_S:g} s"
        if said.exit_code:
            why = _EXIT_CODES.get(said.exit_code) or self._shown(said.stderr.strip() or said.stdout)
            return f"exited with {said.exit_code}" + (why and f": {why}")
        if not said.stdout.strip():
            why = self._shown(said.stderr)
            return "printed nothing" + (why and f": {why}")
        if sum(watts_in(word) is not None for word in said.stdout.split()) > 1:
            return "printed several numbers; it must print one, in watts"
        if _THOUSANDS.fullmatch(said.stdout.decode(errors="replace").strip(' \r\n"wW')):
            return "printed a comma before three digits, which is ambiguous; use a decimal point"
        return f"did not print one number of watts, but: {self._shown(said.stdout)}"

    def _shown(self, output: bytes) -> str:
        """Of its last line, only plain words that are not in the command, as reasons are stored."""
        text, private = output.decode(errors="replace"), f"{self._text} {self._password}".lower()
        if self._password:
            text = text.replace(self._password, _HIDDEN)

        def shown(word: str) -> str:
            plain = _PLAIN_WORD.fullmatch(word)
            is_safe = plain and (len(plain[1]) < 3 or plain[1].lower() not in private)
            return word if is_safe else _HIDDEN

        return " ".join(map(shown, text.strip().rpartition("\n")[2].split()[:_MOST_WORDS]))


def watts_in(output: bytes) -> float | None:
    """None unless it is one number."""
    with suppress(UnicodeError):
        if found := _WATTS.fullmatch(decode(output)):
            could_be_thousands = _THOUSANDS.fullmatch(found[2])
            if not could_be_thousands or 1000 * to_float(found[2]) > CommandMeter.most_watts:
                return to_float(found[2])
    return None


create = CommandMeter
