"""Which of a step's values is its training loss, where the script chooses the names."""

from __future__ import annotations

import re
from collections.abc import Mapping

from rigbench.model.reason import Reason

_NOT_TRAINING = re.compile(
    r"val|valid\w*|eval\w*|test\w*|dev|best|min|max|scal(?:e|er|ing)|weights?|coeff?|time|fn"
    r"|aux|balancing|z|mtp"  # Small terms beside the loss, which say nothing of it.
)
_TRAINING = {"train", "training", "tr", "trn"}
# Beside these words a name still means the whole loss; beside any other it may be one term.
_WHOLE = {"loss", "losses", "total", "reduced", "avg", "average", "mean", "step", "epoch", "lm"}


def training_loss(values: Mapping[str, float]) -> float | Reason | None:
    ranks = {name: rank for name in values if (rank := _rank(name))}
    if not ranks:
        return None
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) == 1:
        return values[best[0]]
    names = ", ".join(name[:40] for name in best[:5])
    return Reason("not_reported", f"it has several losses and no total: {names}")


def _rank(name: str) -> tuple[float, ...] | None:
    if "loss" not in name.lower():
        return None
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z])(?=loss)", " ", name)
    words = set(re.findall(r"[a-z\d]+", spaced.lower()))
    if not words & {"loss", "losses"} or any(map(_NOT_TRAINING.fullmatch, words)):
        return None
    is_training = bool(words & _TRAINING)
    if not words <= _WHOLE | _TRAINING:
        return (False, is_training)
    # An epoch's mean may still be that of the epoch before.
    return (True, "total" in words, is_training, "epoch" not in words, -len(words))
