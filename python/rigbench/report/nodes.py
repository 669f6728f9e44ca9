"""Jobs on several nodes: each node's share, the nodes that stand out, and what a total covers."""

from __future__ import annotations

import math

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import node_changes, node_hardware
from rigbench.analysis.nodes import COMMAND, OddNode, several_report_a_rate
from rigbench.analysis.quantities import ENERGY, WALL, WHOLE_MACHINE
from rigbench.analysis.series import HostInRun, Series
from rigbench.model.metrics import metric
from rigbench.model.nodes import WINDOW_ERROR
from rigbench.report import numbers
from rigbench.report.document import (
    ABSENT,
    MOST_ROWS,
    Column,
    Finding,
    Link,
    Section,
    Table,
    columns_of,
)
from rigbench.report.numbers import Scale, amount, count, distinct, span_text
from rigbench.report.rows import PLUS_MINUS, CaseRows
from rigbench.store import layout
from rigbench.store.values import Key
from rigbench.text import listed

_TABLE = "Each node's share of its job"
_NOTE = (
    "Energy and power are of the window that a job's nodes share, so they include waiting for the "
    "others. The work is the node's own work phase, and the command how long its own command ran."
)
_TOTAL = (
    "A job on several nodes is one trial. Its nodes open and close one window together, and its "
    "wall time is the first node's.{error} Its energy is the sum of the parts that each node "
    "measured in that window, and covers neither the network's switches nor shared storage. Its "
    "CPU time, memory, samples and tokens are sums too; any other reported value is that of the "
    "lowest rank that has it."
)
_CROSS_CHECK = (
    "A cross-check only, on which no other figure rests. It is what the site's plugin read for "
    "whole nodes over the whole batch job, setup and pauses included, so expect more than the "
    "trials' sum."
)


def section(analysis: Analysis, most_rows: int = MOST_ROWS) -> Section:
    every = [node for nodes in analysis.nodes.values() for node in nodes]
    shown = every[:most_rows]
    rows = CaseRows.whole(node.series for node in shown)
    jobs = [node.job.host.label for node in shown]
    # Over SSH a job's name only repeats its nodes', which no other job of the case has.
    is_named = (
        len(analysis.runs) > 1 or len({n.job.host for n in shown if not n.job.host.is_job}) > 1
    )
    work = [Key(WALL.name, node.job.span) if node.job.span else None for node in shown]
    covers = [one.covers() if one.energy_parts else "" for one in rows.series]
    columns = [
        Column("Case", [one.label for one in rows.series], names_row=True),
        Column("Host", jobs if is_named else [], names_row=True),
        Column("Node", [node.name for node in shown], names_row=True),
        Column("Rank", [", ".join(map(str, node.ranks)) for node in shown], True),
        rows.count(),
        rows.of_keys(work, "The work"),
        rows.measured(COMMAND.name, "The command"),
        rows.measured(ENERGY.name),
        rows.measured("mean_power_w"),
        rows.measured(WHOLE_MACHINE.name),
        Column("Covers", covers if len(set(covers)) > 1 else []),
    ]
    table = Table(_TABLE, columns, f"{_NOTE} {PLUS_MINUS}", len(every) - len(shown))
    return Section("Nodes", [table])


def findings(analysis: Analysis) -> list[Finding]:
    """One for each node that is slow and each that is hungry, by its worst case."""
    by_node = grouped(
        analysis.odd_nodes, lambda odd: (odd.node.job.host.run, odd.node.name, odd.is_hungry)
    )
    return [_finding(analysis, *cases) for cases in by_node.values()]


def _finding(analysis: Analysis, odd: OddNode, *others: OddNode) -> Finding:
    node, change = odd.node, odd.difference
    times = f"{numbers.ratio(change.ratio, change.ci95)}×"
    peer = odd.peers[0].name if len(odd.peers) == 1 else "the median node"
    if odd.is_hungry:
        claim = f"{node.name} is a hungry node: in {analysis.name(node.job)}, it uses {times} the "
        claim += f"{metric(odd.key.name).label} of {peer}"
    else:
        what = span_text(odd.key.phase) if odd.key.phase else "its command"
        claim = f"{node.name} is a slow node: in {analysis.name(node.job)}, {what} takes {times} "
        claim += f"as long as on {peer}"
    claim += f", and stands out in each of {count(odd.trials, 'trial')}."
    if others:
        claim += f" The same holds in {count(len(others), 'other case')}."
    if changed := node_changes(node.job.host, odd.peers[0].name, node.name):
        differences = [f"{one.what} ({one.after}, against {one.before})" for one in changed]
        claim += f" It differs from {odd.peers[0].name} in {listed(differences, 3)}."
    if node.ranks == [0]:
        claim += " It has rank 0, which often has more to do."
    interval = f"95% interval {numbers.ratio_interval(change.ci95)}, " if change.ci95 else ""
    evidence = f"Paired by trial: {interval}{numbers.p_clause(odd.p or 0.0)}."
    to = [Link("Nodes", _TABLE, cells=(node.job.label,))]
    to.append(Link("Over time", "A typical trial", f"{analysis.name(node.job)},"))
    return Finding(claim, evidence, to, [node.job])


def warnings(analysis: Analysis) -> list[str]:
    found = _other_machines(analysis)
    if rated := [one for one in analysis.nodes if one.rate and several_report_a_rate(one)]:
        found.append(
            f"{distinct((one.label for one in rated), 3)}: several nodes reported a throughput, "
            "and the one shown is the first node's, not their sum. Have only one node report the "
            "whole job's, or each its own `samples` or `tokens`."
        )
    return found


def _other_machines(analysis: Analysis) -> list[str]:
    """Under Slurm, one host's name may stand for several machines."""
    found = []
    for host, own in _under_slurm(analysis).items():
        hardware = {name: kind for one in own for name, kind in node_hardware(one).items() if kind}
        kinds = grouped(sorted(hardware), hardware.get)
        if len(kinds) > 1:
            groups = " against ".join(listed(names, 3) for names in kinds.values())
            found.append(
                f"The compute nodes of {host.label} differ in hardware ({groups}), which may "
                "explain any difference between its trials or cases. Ask for one kind, as with "
                "--constraint in the `options` of rigbench_slurm."
            )
        elif moved := [one for one in own if len(one.compute_nodes) > 1]:
            names = node_names(moved)
            found.append(
                f"{analysis.on_host(distinct((one.label for one in moved), 3), moved[0])}: the "
                f"trials did not all run on the same compute nodes ({names}), so the means and "
                "intervals include the differences between those."
            )
    return found


def methods(analysis: Analysis) -> list[str]:
    jobs = [one for one in analysis.measured if one.nodes > 1]
    error = ""
    if errors := [seconds for one in jobs for seconds in one.values(Key(WINDOW_ERROR))]:
        largest = amount(max(errors), metric(WINDOW_ERROR))
        error = f" No node's edge was more than {largest} from the first node's."
    found = [_TOTAL.format(error=error)] if jobs else []
    if any(one.has_node_meter for one in jobs):
        found[0] += " Its node energy is summed only if every node has it from the same source."
    for host, own in _under_slurm(analysis).items():
        found.append(
            f"{host.label} is a Slurm login node, and its trials ran on {node_names(own, 12)}. "
            f"{layout.TRIALS_TABLE} names the compute nodes of each."
        )
    return found


def slurm_energy(analysis: Analysis) -> Table:
    """Beside each batch job's figure, the sum of the trials that began during it."""
    rows = []
    for host in analysis.hosts:
        stored = (*host.run.trials, *host.run.replaced)
        trials = [t.record for t in stored if t.record["host"] == host.name]
        for name, job in host.facts.get("slurm_jobs", {}).items() if host.facts else ():
            if (theirs := job["consumed_energy_j"]) is None or not job["ended"]:
                continue
            own = [t["metrics"] for t in trials if job["started"] <= t["started"] <= job["ended"]]
            joules, whole = (
                [j for metrics in own if (j := metrics.get(key.name)) is not None]
                for key in (ENERGY, WHOLE_MACHINE)
            )
            scale = Scale.fitting("J", [theirs])
            rows.append(
                {
                    "Host": host.label,
                    "Batch job": name,
                    "Nodes": listed(job["nodes"]),
                    "By Slurm": scale.with_unit(theirs),
                    "Trials with energy": str(len(joules)),
                    "Their sum": scale.with_unit(math.fsum(joules)) if joules else ABSENT,
                    "Trials with node energy": str(len(whole) or ABSENT),
                    "Their node energy": scale.with_unit(math.fsum(whole)) if whole else ABSENT,
                }
            )
    columns = columns_of(rows[:MOST_ROWS], ("Host", "Batch job", "Nodes"))
    return Table(
        "Slurm's own energy figure",
        columns,
        _CROSS_CHECK,
        len(rows[MOST_ROWS:]),
        rest_in="each host.json",
    )


def node_names(series: list[Series], most: int = 6) -> str:
    used = {name for one in series for nodes in one.compute_nodes for name in nodes}
    return listed(sorted(used), most)


def _under_slurm(analysis: Analysis) -> dict[HostInRun, list[Series]]:
    return grouped((one for one in analysis.measured if one.compute_nodes), lambda one: one.host)
