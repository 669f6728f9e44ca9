"""Decides what a changed spec means for each case of a run, and stores that.

A case on a host either keeps all of its trials or starts afresh. Its trials then carry the
amendment's number, so those that an earlier plan still yields are never taken for them.
"""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from rigbench.analysis.cases import case_labels, grouped
from rigbench.controller import groups
from rigbench.controller.case_progress import CaseProgress
from rigbench.controller.definitions import INTERVAL, SOURCE, Definition, of_hosts
from rigbench.controller.resuming import differences
from rigbench.controller.runs import RunFolder, may_hold_trials
from rigbench.controller.shipping import StoredListing
from rigbench.model.plan import Plan
from rigbench.model.records import Case, CaseHistory, Run, RunOptions
from rigbench.report.methods import option_words
from rigbench.report.numbers import count
from rigbench.store.amendments import amendments_by_case
from rigbench.text import SHORT_COMMIT, listed

_MOST_NAMED = 8
_KEEPS, _GOES_ON, _AGAIN, _NEW, _LATER, _GONE = _VERDICTS = (
    "Keeps",
    "Goes on with",
    "Runs again",
    "Adds",
    "Leaves",
    "Removes",
)


@dataclass
class Review:
    """What amending a run to these plans would do. Nothing is stored."""

    run: RunFolder
    spec: Mapping[str, Any]
    cases: list[Case]
    plans: dict[str, Plan]  # Of every host of the run.
    listings: Mapping[str, Mapping[str, str]]  # Of the new plans' files, by digest.
    named: list[str] | None  # The cases that --only and --task chose to run now.

    def __post_init__(self) -> None:
        self.record = self.run.record()
        self.number = len(self.record.get("amendments", ())) + 1
        self.history: dict[str, dict[str, CaseHistory]] = {}
        self.has_changed_plans = False
        self.changed_hosts: list[str] = []  # Where that changes what runs.
        self._said: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
        self._remade: dict[str, None] = {}
        self._phrases: dict[tuple[str, str, str], list[str]] = {}
        stored = {host: self.run.comparable_plan(host, self.record) for host in self.plans}
        then, now = of_hosts(stored, self.record["spec"]), of_hosts(self.plans, self.spec)
        for host in self.plans:
            self._review_host(host, stored[host], then[host], now[host])
        # An agent that is stopped takes with it those that share its jobs.
        connected = groups.connected(self.plans, list(self.plans))
        others = (other for host in self.changed_hosts for other in connected.get(host, [host]))
        self.changed_hosts = list(dict.fromkeys(others))

    def _review_host(
        self, host: str, stored: Plan, then: dict[str, Definition], now: dict[str, Definition]
    ) -> None:
        plan = self.plans[host]
        had, has = (_selected(each) for each in (stored, plan))
        before = self.record.get("history", {}).get(host, {})
        history = self.history[host] = dict(before)
        self.has_changed_plans |= any(differences(stored, plan))
        amendments = amendments_by_case(before)
        progress = CaseProgress({**plan, "amendments": amendments}, self.run.finished(host))
        uncollected = may_hold_trials(self.record, host)
        for case in has:
            old = then[case] if case in had else None
            history[case], verdict, why = self._decide(
                case, old, now[case], before.get(case, {}), progress, uncollected
            )
            if verdict != _KEEPS and self._waits(case):
                verdict, why = _LATER, why or "new"
            self._said[verdict, why].setdefault(case, []).append(host)
        if (
            (stored["repetitions"], had, then) != (plan["repetitions"], has, now)
            or self.number in amendments_by_case(history).values()
            or (uncollected and self.record.get("limited_to", {}).get(host) != self.named)
        ):
            self.changed_hosts.append(host)
        with_output = {case["case"] for case in stored["cases"] if case["keep_output"]}
        for planned in plan["cases"]:
            if history.get(planned["case"], {}).get("amendment") == self.number:
                for needed in (case for case in planned["needs"].values() if case in has):
                    is_kept = history[needed]["amendment"] < self.number
                    lacks = needed not in with_output or "earlier" in history[needed]
                    if is_kept and lacks and progress.is_finished(needed):
                        self._remade[needed] = None
        for case in (case for case in had if case not in has):
            ran = _ran(then[case], before.get(case, {}))
            history[case] = {"earlier": ran, "removed": then[case].digest}
            history[case]["amendment"] = amendments.get(case, 0)
            self._said[_GONE, "their trials stay, uncounted"].setdefault(case, []).append(host)

    def _waits(self, case: str) -> bool:
        return self.named is not None and case not in self.named

    def _decide(
        self,
        case: str,
        old: Definition | None,
        new: Definition,
        history: CaseHistory,
        progress: CaseProgress,
        uncollected: bool,
    ) -> tuple[CaseHistory, str, str]:
        afresh: CaseHistory = {"amendment": self.number}
        if old is None and history.get("removed") != new.digest:
            return afresh, _NEW, ""
        if old and (keys := new.changed_keys(old)):
            return afresh, _AGAIN, f"{listed(keys)} changed"
        ran = _ran(old, history) if old else history["earlier"]
        earlier = {
            item: ran.get(item, "")
            for item in {**ran, **new.versions}
            if ran.get(item) != new.versions.get(item)
        }
        phrases = self._differences(earlier, new)
        kept: CaseHistory = {"amendment": history.get("amendment", 0)}
        if earlier:
            kept |= {"earlier": earlier, "differences": phrases}
        if earlier and case in (self.named or ()):
            return afresh, _AGAIN, f"chosen, and had {listed(phrases)}"
        if progress.is_finished(case):
            return kept, _KEEPS, f"finished, with {listed(phrases)}" if earlier else "finished"
        setback = progress.setback(case)
        conditions = new.changed_conditions(old) if old else []
        if setback and conditions:
            return afresh, _AGAIN, f"{setback}, and {listed(conditions)} changed"
        if uncollected and (conditions or history.get("restart_if_failed")):
            kept["restart_if_failed"] = True
        if earlier and uncollected:  # `restart_unfinished` decides, once they are here.
            return kept, _AGAIN, f"unless the host has finished them with {listed(phrases)}"
        if earlier:
            # One that waits keeps its trials until `restart_unfinished` finds it chosen.
            why = f"{setback or 'not finished'} with {listed(phrases)}"
            return kept if self._waits(case) else afresh, _AGAIN, why
        if progress.has_trials_left(case):
            return kept, _GOES_ON, "not finished"
        return kept, _KEEPS, f"{setback}, and nothing changed; --retry-failed tries again"

    def _differences(self, earlier: Mapping[str, str], now: Definition) -> list[str]:
        phrases = []
        for item, version in earlier.items():
            key = (item, version, now.versions.get(item, ""))
            if key not in self._phrases:
                self._phrases[key] = _phrases(*key, self._listing)
            phrases += self._phrases[key]
        return list(dict.fromkeys(phrases))

    def _listing(self, digest: str) -> Any:
        return self.listings.get(digest) or self.run.listing(digest)

    def notes(self, options: RunOptions) -> list[str]:
        known = {case["case"]: case for case in (*self.record["cases"], *self.cases)}
        labels = case_labels(list(known.values()))
        lines = []
        for verdict, why in sorted(self._said, key=lambda said: _VERDICTS.index(said[0])):
            alike = grouped(self._said[verdict, why].items(), lambda item: tuple(item[1]))
            for hosts, some in alike.items():
                where = "" if len(hosts) == len(self.plans) else f" on {listed(hosts)}"
                names = listed([labels[case] for case, _ in some], _MOST_NAMED)
                where += " for the next --resume" if verdict == _LATER else ""
                reason = f" ({why})" if why else ""
                lines.append(f"{verdict} {count(len(some), 'case')}{where}{reason}: {names}.")
        if self._remade:
            names = listed([labels[case] for case in self._remade], _MOST_NAMED)
            lines.append(f"Runs {names} once more, unmeasured, for the output that others need.")
        if words := option_words(options):  # Those of an earlier command may hide an edit.
            lines.append(f"These options override the spec: {shlex.join(words)}")
        if running := [h for h in self.changed_hosts if may_hold_trials(self.record, h)]:
            lines.append(
                f"First, whatever still runs on {listed(running)} is stopped and collected."
            )
        return lines

    def apply(self, record: Run) -> None:
        """To a run.json that has this amendment, and whose new plans are staged."""
        record["history"] = self.history
        outdated = {*record.get("outdated_agents", ())}
        for host in self.changed_hosts:
            if may_hold_trials(record, host):
                outdated.add(host)
                if record["hosts"][host]["status"] not in ("running", "unreachable"):
                    record["hosts"][host] = {"status": "pending", "message": None}
            else:
                record["hosts"][host] = self.run.outcome_by_trials(host, record)
            if record["hosts"][host]["status"] in ("pending", "running"):
                record["finished"] = None
        record["outdated_agents"] = sorted(outdated)


def restart_unfinished(run: RunFolder, host: str, *, collected: bool = False) -> list[str]:
    """Before a host starts: a case that ran earlier files cannot go on with the present ones.

    With `collected`, its outdated agent has ended and all that it ran is here.
    Returns what to say. Hold the host's lock.
    """
    history = run.record().get("history", {}).get(host, {})
    in_doubt = (one.get("differences") or one.get("restart_if_failed") for one in history.values())
    if not collected and not any(in_doubt):
        return []
    plan = run.plan(host)
    progress, chosen = CaseProgress(plan, run.finished(host)), _selected(plan)
    cases = [
        case
        for case, one in history.items()
        if case in chosen
        if (one.get("differences") and not progress.is_finished(case))
        or (one.get("restart_if_failed") and progress.setback(case))
    ]
    if not cases and not collected:
        return []
    with run.editing() as record:
        for case in chosen:
            record["history"][host][case].pop("restart_if_failed", None)
        for case in cases:
            record["history"][host][case] = {"amendment": len(record["amendments"])}
        record["outdated_agents"] = [other for other in record["outdated_agents"] if other != host]
        record["hosts"][host] = run.outcome_by_trials(host, record)
    labels = case_labels(record["cases"])
    names = listed([labels[case] for case in cases], _MOST_NAMED)
    return [f"{host}: runs again what it had not finished: {names}."] if cases else []


def _selected(plan: Plan) -> dict[str, None]:
    return {case["case"]: None for case in plan["cases"] if case["selected"]}


def _ran(definition: Definition, history: CaseHistory) -> dict[str, str]:
    """The versions that a case's trials ran."""
    versions = definition.versions | history.get("earlier", {})
    return {item: version for item, version in versions.items() if version}


def _phrases(item: str, then: str, now: str, listing: StoredListing) -> list[str]:
    key, _, name = item.partition(":")
    if key == INTERVAL:
        return [f"an earlier sampling interval ({then})"]
    if key == SOURCE:
        commits = {one[:SHORT_COMMIT] for one in {*then.split()} - {*now.split()}}
        return [f"an earlier commit ({listed(sorted(commits))})"]
    old, new = ((listing(digest) if digest else None) or {} for digest in (then, now))
    members = [member for member in {**old, **new} if old.get(member) != new.get(member)]
    paths = [str(PurePosixPath(name, *member.split("/")[1:])) for member in members if old and new]
    return [f"an earlier version of {listed(paths or [name], _MOST_NAMED)}"]
