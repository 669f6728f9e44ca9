"""The keys under `source` and `ignore`."""

from __future__ import annotations

from typing import Annotated

from rigbench.model.plan import Source
from rigbench.spec import fields
from rigbench.spec.fields import Items, Keys, Record, key


class SourceKeys(Keys):
    git: fields.AnyText = key("A repository's URL or path, read on the controller.", ...)
    rev: fields.AnyText = key("A commit, tag or branch.", "HEAD")

    def planned(self) -> Source:
        return {"git": self.git, "rev": self.rev}


GitSource = Annotated[SourceKeys, Record()]
Ignored = Items[fields.AnyText]
