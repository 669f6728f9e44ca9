"""The keys under `phases`, and the work that `samples` and `tokens` declare."""

from __future__ import annotations

import re
from typing import Annotated, Any

from rigbench.model.plan import PhasePatterns
from rigbench.model.work import WHOLE_PROCESS
from rigbench.spec import fields, units
from rigbench.spec.fields import Inner, Keys, MapOf, Record, Verbatim, key, quantity
from rigbench.spec.nodes import MapNode, Node, TextNode, is_null, quote
from rigbench.spec.patterns import check_pattern
from rigbench.spec.scope import Scope

MOST_PHASES = 200
_LEAST_COUNT, _MOST_COUNT = 1e-9, 1e30
_EXAMPLE = "{train: {begin: '^iter 0:', end: '^iter 60:'}}"


class _Pattern(Verbatim):
    def is_empty(self, node: Node) -> bool:
        return is_null(node)

    def read(self, node: Node, inner: Inner, scope: Scope) -> str:
        text = super().read(node, inner, scope).rstrip("\r\n")  # As YAML's | and > leave one.
        compiled = check_pattern(text, "'^iter 0:'")
        if re.search(r"[\r\n]|(?<!\\)(\\\\)*\\[rn]", re.sub(r"\[(\\.|[^]\\])*\]", "x", text)):
            raise ValueError("a pattern sees one line, without its ending; write $ for that")
        if all(map(compiled.search, ("", "\0"))):
            raise ValueError(
                f"{quote(text)} matches every line; write \\| for a bar, . for any line"
            )
        return text


class PhaseKeys(Keys):
    begin: Annotated[str | None, _Pattern()] = key(
        "A regular expression for its opening line. Default: as the command starts."
    )
    end: Annotated[str | None, _Pattern()] = key(
        "A regular expression for its closing line. Default: as the command ends."
    )

    def check(self) -> None:
        if self.begin is None and self.end is None:
            raise ValueError("give `begin:`, `end:` or both")

    def planned(self) -> PhasePatterns:
        return {"begin": self.begin, "end": self.end}


class _Phases(MapOf):
    def read(self, node: Node, inner: Inner, scope: Scope) -> Any:
        entries = node.entries if isinstance(node, MapNode) else {}
        if len(entries) > MOST_PHASES:
            raise ValueError(f"there are {len(entries)} phases, and the most is {MOST_PHASES}")
        for name, value in entries.items():
            if name.lower() in PhaseKeys.key_names() and isinstance(value, TextNode):
                raise ValueError(f"a phase needs a name, as in {_EXAMPLE}")
            if is_null(value):
                raise value.place.error(f"{quote(name)} needs `begin:`, `end:` or both")
        return super().read(node, inner, scope)


def _name(text: str) -> str:
    if text.lower() in (WHOLE_PROCESS, "false"):
        raise ValueError(f"to `work_phase:`, {text} means the whole process; choose another name")
    if any(not part or part != part.strip() for part in text.split("/")):
        raise ValueError(f"expected a name such as train or train/epoch, not {quote(text)}")
    return fields.check_name(text)


def _count(text: str) -> float:
    if not _LEAST_COUNT <= (value := units.number(text)) <= _MOST_COUNT:
        raise ValueError(f"expected a count above 0, up to {_MOST_COUNT:g}, not {quote(text)}")
    return value


Phases = Annotated[dict[str, Annotated[PhaseKeys, Record()]], _Phases(check_key=_name)]
Count = Annotated[float, quantity(_count)]
