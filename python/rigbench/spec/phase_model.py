"""The keys under `phases`, and the work that `samples` and `tokens` declare."""

from __future__ import annotations

from typing import Annotated

from rigbench.model.plan import PhasePatterns
from rigbench.spec import fields
from rigbench.spec.fields import Keys, MapOf, Record, Verbatim, key


class PhaseKeys(Keys):
    begin: Annotated[str | None, Verbatim()] = key("A regular expression for its opening line.")
    end: Annotated[str | None, Verbatim()] = key("A regular expression for its closing line.")

    def planned(self) -> PhasePatterns:
        return {"begin": self.begin, "end": self.end}


Phases = Annotated[dict[str, Annotated[PhaseKeys, Record()]], MapOf(check_key=fields.check_name)]
Count = fields.Number
