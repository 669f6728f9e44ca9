"""An invocation's last step: the report of what there is, and how to go on."""

from __future__ import annotations

from rigbench.controller.runs import RunFolder
from rigbench.errors import RigbenchError
from rigbench.store.files import utc_now


def write_report(run: RunFolder) -> str:
    """Returns the summary for the terminal."""
    from rigbench.report.writing import write_all

    try:
        with run.editing() as record:
            run.tidy(record)
            statuses = {outcome["status"] for outcome in record["hosts"].values()}
            if not statuses & {"running", "pending"}:
                record["finished"] = record["finished"] or utc_now()
        summary = write_all(run.path)
    except OSError as error:
        raise RigbenchError(
            f"the report cannot be written in {run.path}: {error}. The collected trials are safe. "
            f"Make room or allow writing, then: {run.command('report')}"
        ) from error
    if "running" in statuses:
        if not any(run.finished(host) for host in record["hosts"]):
            summary = ""
        commands = (run.command(words) for words in ("status", "logs -f", "run --resume", "cancel"))
        summary += "\nThe run goes on without the controller.\n  " + "\n  ".join(commands)
    return summary.strip()
