"""Makes the records of a finished trial, and puts them in the journal."""

from __future__ import annotations

from rigbench.agent.job import Job
from rigbench.agent.journal import Journal
from rigbench.agent.measurer import TrialOutcome
from rigbench.agent.schedule import PROFILE_REPETITION, amendment_of
from rigbench.model.metrics import PER_COUNT
from rigbench.model.nodes import job_host
from rigbench.model.plan import PlannedCase, reductions_of, revision
from rigbench.model.records import Trial, TrialIdentity
from rigbench.model.work import name_work_phase
from rigbench.nodes.job_record import for_job
from rigbench.store import layout
from rigbench.store.files import write_json
from rigbench.store.trials import trial_record


def commit(
    journal: Journal, job: Job, case: PlannedCase, identity: TrialIdentity, outcome: TrialOutcome
) -> Trial:
    whole: PlannedCase = {**case, "metrics": for_job(case["metrics"])} if outcome.nodes else case
    trial = _record(job, whole, identity, outcome)
    if "work_phase" in case:
        name_work_phase(trial, case["work_phase"])
    if declared := [item for item in PER_COUNT if item in case]:
        trial["declared"] = declared
    if "nodes" in case:
        trial["nodes"] = case["nodes"]
    if members := case.get("members"):
        trial["host"] = job["host"] if "node" in job else job_host(members)
        trial["members"], trial["group"] = members, f"{trial['host']}/{trial['id']}"
    elif "node" in job:
        trial["node"] = job["node"]
    for rank, (name, own) in enumerate(outcome.nodes.items()):
        own_identity: TrialIdentity = {**identity, "id": f"{trial['id']}-node{rank}", "host": name}
        record = _record(job, case, own_identity, own)
        record["group"], record["rank"] = trial["group"], rank
        folder = layout.node_folder(journal.steps.partial, rank)
        folder.mkdir(parents=True, exist_ok=True)
        write_json(folder / layout.TRIAL, record)
    journal.commit(trial)
    return trial


def _record(job: Job, case: PlannedCase, identity: TrialIdentity, outcome: TrialOutcome) -> Trial:
    trial = trial_record(outcome.measurement, **identity)
    if amendment := amendment_of(job["plan"], case["case"]):
        trial["amendment"] = amendment
    if identity["repetition"] == PROFILE_REPETITION:
        trial["profiled"] = True
    if "work_phase" in case:
        trial["work_phase"] = case["work_phase"]
    if "source" in case:
        trial["source"] = revision(case["source"])
    if reductions := reductions_of(case["metrics"]):
        trial["reductions"] = reductions
    if outcome.tuning:
        trial["tuning"] = outcome.tuning
    if outcome.idle:
        trial["idle"] = outcome.idle
    return trial
