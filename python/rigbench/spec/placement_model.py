"""The keys that say where on a host a workload runs: `cwd`, `python`, `cpus` and `numa`."""

from __future__ import annotations

from typing import Annotated

from rigbench.spec import fields
from rigbench.spec.fields import Items, whole

Folder = fields.AnyText
Python = fields.AnyText
Numbers = Items[Annotated[int, whole(0, 2**16)]]
