"""The whole machine's energy: its parts and remainder, its meters, and whether it decided."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from rigbench.analysis.cases import grouped
from rigbench.analysis.node_energy import NodeGap
from rigbench.analysis.quantities import REST, WHOLE_MACHINE, energy_key
from rigbench.analysis.series import Series
from rigbench.analysis.statistics import mean
from rigbench.model.coverage import counted_devices
from rigbench.model.meters import AVERAGING, PERIOD_ASSUMED, REFRESH_PERIOD
from rigbench.model.metrics import NODE, of_node, part_label
from rigbench.model.records import Device
from rigbench.report.document import ABSENT, Column, Table
from rigbench.report.numbers import (
    REST_HOLDS,
    Scale,
    capital,
    count,
    distinct,
    number,
    percent,
    sentence,
)
from rigbench.report.rows import CaseRows
from rigbench.store.values import Key
from rigbench.text import listed


def table(series: Iterable[Series], hosts: int = 1, most_rows: int | None = None) -> Table:
    """The work, then the whole process. A row's parts and its rest add up to its node."""
    spans = ((one, span) for one in series for span in dict.fromkeys([one.span, ""]))
    rows = CaseRows(((one, at) for one, at in spans if has_node_energy(one, at)), most_rows)

    def keys_of(name: str, part: str = "") -> list[Key | None]:
        return [
            Key(name, at) if part in ("", *one.energy_parts) else None for one, at in rows.shown
        ]

    nodes = [one.summaries[Key(WHOLE_MACHINE.name, at)] for one, at in rows.shown]
    scale = Scale.fitting("J", (one.mean for one in nodes))

    def joules(title: str, name: str, part: str = "") -> Column:
        keys = zip(rows.series, keys_of(name, part))
        cells = [scale.plus_minus(one.summaries.get(key)) if key else ABSENT for one, key in keys]
        return Column(scale.heading(title), cells, True)

    parts = dict.fromkeys(part for one in rows.series for part in one.energy_parts)
    meters = list(map(sources, rows.series))
    columns = [
        *([rows.span()._replace(names_row=True)] if any(rows.spans) else []),
        *(joules(capital(part_label(part)), energy_key(part).name, part) for part in parts),
        joules("Rest", REST.name),
        joules("Node", WHOLE_MACHINE.name),
        rows.measured(of_node("mean_power_w"), "Node power"),
        Column("Read from", meters if len(set(meters)) > 1 else []),
    ]
    notes = [f"The node is read from {meters[0]}." if len(set(meters)) == 1 and meters[0] else ""]
    if any(Key(REST.name, at) in one.summaries for one, at in rows.shown):
        notes.append(REST_HOLDS)
    if any(0 < own.n < len(one.counted) for own, one in zip(nodes, rows.series)):
        notes.append("Where some trials lack the node's energy, a row's means may not add up.")
    return rows.table("The node's energy by part", columns, " ".join(filter(None, notes)), hosts)


def has_node_energy(series: Series, span: str = "") -> bool:
    return Key(WHOLE_MACHINE.name, span) in series.by_repetition


def why_not_judged(gap: NodeGap | None, name: Callable[[Series], str]) -> str:
    """To follow a sentence that ranks settings without the node's energy."""
    if not gap:
        return ""
    lacking = f"it is lacking for {listed(map(name, gap.lacking), 3)}: " if gap.lacking else ""
    return f" Node energy could not decide, as {lacking}{sentence(gap.reason)}"


def methods(series: list[Series]) -> Iterator[str]:
    trials = [trial.record for one in series if one.has_node_meter for trial in one.counted]
    devices = [device for trial in trials for device in counted_devices(trial, NODE)]
    if not any(NODE in one.parts for one in series):
        return
    by_source = grouped(devices, _source)
    text = f"The node energy is read from {listed(by_source) or 'a meter'}, and includes "
    covers = distinct(part_label(part) for d in devices for part in d.get("covers") or ())
    text += f"that of the {covers}. " if covers else "that of every part. "
    text += "It is shown beside the total energy, never added to it, and compared only with node "
    text += "energy from the same source. The source decides whether the power supplies' losses "
    text += "are included."
    text += "".join(_timing(source, own) for source, own in by_source.items())
    if assumed := sum(PERIOD_ASSUMED in trial["flags"] for trial in trials):
        text += (
            f" In {assumed:,} of {count(len(trials), 'trial')}, a meter's refresh period could not "
            f"be measured and was assumed (flag {PERIOD_ASSUMED})."
        )
    if any(REST in one.by_repetition for one in series):
        text += f" {REST_HOLDS}"
    yield text + "".join(_cross_checks(series))


def sources(series: Series) -> str:
    return series.covers(WHOLE_MACHINE).partition(" by ")[2]


def _source(device: Device) -> str:
    return device.get("source") or "a meter"


def _timing(source: str, devices: list[Device]) -> str:
    def seconds(name: str) -> str:
        values = sorted(value for d in devices if (value := d["metrics"].get(name)))
        return " to ".join(dict.fromkeys(number(v, 2) for v in values[:1] + values[-1:]))

    text = ""
    if period := seconds(REFRESH_PERIOD):
        text += f" The reading of {source} was measured to refresh every {period} s."
    if averaging := seconds(AVERAGING):
        text += f" Each reading of {source} is taken for a mean over {averaging} s."
    return text


def _cross_checks(series: list[Series]) -> Iterator[str]:
    """A further meter of the same node, against the one that counts."""
    ratios: dict[str, list[float]] = {}
    for trial in (own for one in series for job in one.counted for own in job.nodes or [job]):
        counted = trial.record["metrics"].get(WHOLE_MACHINE.name)
        for device in trial.record["devices"]:
            joules = device["metrics"].get("energy_j")
            if device["kind"] == NODE and device.get("device_only") and counted and joules:
                ratios.setdefault(_source(device), []).append(joules / counted)
    for source, own in ratios.items():
        yield (
            f" As a cross-check that enters no figure, {source} differs from the node energy by "
            f"{percent(mean(own) - 1, '+')} on average, over {count(len(own), 'reading')}."
        )
