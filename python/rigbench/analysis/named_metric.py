"""One series' value of a metric that a user named: what it covers, or why it has none."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rigbench.analysis.dimensions import MOST_CHOICES
from rigbench.analysis.evidence import failures, null_reason
from rigbench.analysis.limits import Limit
from rigbench.analysis.loads import FEW_FAILURES, failed_share, fell_behind, is_total
from rigbench.analysis.quantities import RATES
from rigbench.analysis.series import Series
from rigbench.analysis.statistics import Summary
from rigbench.errors import InputError
from rigbench.model.metrics import CLOCK_NOT_HELD
from rigbench.model.nodes import PARTIAL_COUNT
from rigbench.store.values import Key
from rigbench.text import listed

WORK = "work"  # In place of a phase's name: each case's work phase, whatever it is called.
# With one of these, a trial did not run as its case says, or its figures are not of its work.
_MISLEADING_FLAGS = (
    *(CLOCK_NOT_HELD, "governor_changed", "gpu_limit_changed", "no_gpu_driver"),
    *("held_up", "work_outside", "same_machine", PARTIAL_COUNT),
)


class Cell(NamedTuple):
    series: Series
    key: Key | None
    summary: Summary | None
    why_missing: str = ""

    @property
    def caveats(self) -> list[str]:
        """What a reader must know before taking the value like the others."""
        one = self.series
        flags = {flag for trial in one.counted for flag in trial.record["flags"]}
        found = {
            "some trials failed": failures(one),
            "some trials have no value": self.summary and self.summary.n < len(one.counted),
            "the server fell behind": one.load and fell_behind(one),
            f"over {FEW_FAILURES:.0%} of requests failed": failed_share(one) > FEW_FAILURES,
            "it ran an earlier version of its files": one.earlier,
            **{f"trials are flagged {flag}": flag in flags for flag in _MISLEADING_FLAGS},
        }
        return [text for text, applies in found.items() if applies and self.summary]

    @property
    def is_total(self) -> bool:
        """Whether it grows with the amount of work."""
        return self.key is not None and is_total(self.key)


def means_work(metric: str, series: Iterable[Series]) -> bool:
    """A phase that is itself called `work` keeps its name."""
    return metric.startswith(f"{WORK}/") and all(
        WORK not in one.phases or one.work_phase == WORK for one in series
    )


def cells_of(series: Sequence[Series], metric: str) -> list[Cell]:
    of_work = means_work(metric, series)
    return [_cell(one, metric, of_work) for one in series]


def _cell(series: Series, metric: str, of_work: bool) -> Cell:
    if not series.counted:
        return Cell(series, None, None, _why_no_trial(series))
    if of_work:
        if not series.work_phase:
            return Cell(series, None, None, "it has no work phase")
        metric = series.work_phase + metric.removeprefix(WORK)
    key = _key(series, metric)
    if key is None:
        return Cell(series, None, None, f"it has no {metric}")
    summary = series.summaries.get(key)
    return Cell(series, key, summary, "" if summary else null_reason(series, key))


def _key(series: Series, metric: str) -> Key | None:
    phase, _, name = metric.rpartition("/")
    # The same as the gate would find, without its search through every trial.
    if name not in RATES and Key(name, phase) in series.by_repetition:
        return Key(name, phase)
    return Limit(metric, None).key_in(series)


def _why_no_trial(series: Series) -> str:
    if ended := failures(series) or series.with_status("skipped"):
        last = ended[-1].record
        what = "it was skipped" if last["status"] == "skipped" else "no trial ended well"
        return ": ".join(filter(None, [what, last["error"]]))
    return "no trial finished"


def no_value(option: str, metric: str, cells: Sequence[Cell]) -> InputError:
    """Why none of the cells has a value."""
    ran = [cell for cell in cells if cell.series.counted]
    reasons = [cell for cell in ran if cell.key] if ran else list(cells)
    if reasons:
        return InputError(f"{option} {metric}: no case has a value, since {reasons[0].why_missing}")
    if means_work(metric, (cell.series for cell in ran)) and not any(c.series.span for c in ran):
        whole = metric.removeprefix(f"{WORK}/")
        return InputError(f"{option} {metric}: no case has a timed work phase; name {whole} alone")
    keys = dict.fromkeys(key for cell in ran for key in cell.series.by_repetition)
    near = difflib.get_close_matches(metric, list(map(str, keys)), n=1)
    names = listed(dict.fromkeys(str(key._replace(phase="")) for key in keys), 2 * MOST_CHOICES)
    phases = listed(dict.fromkeys(key.phase for key in keys if key.phase), MOST_CHOICES)
    return InputError(
        f"{option}: no case has the metric {metric!r}"
        + (f"; did you mean {near[0]}?" if near else ".")
        + f" They have {names}."
        + (f" Write PHASE/NAME for a phase: {phases}." if phases else "")
    )
