"""What a batch job is to do, and how that reaches it, in files that only their owner can read."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TypedDict

from rigbench.agent.job import Job
from rigbench.agent.journal import read_json
from rigbench.errors import RigbenchError
from rigbench.model.meters import NamedMeter, may_hold_secret
from rigbench.model.slurm import Settings

_SECRETS_LOST = (
    "it was started again after it had been killed, as when its node fails, and the secrets were "
    "lost with it. `rigbench run --resume` sends them again and goes on from there."
)


class Order(TypedDict):
    job: Job | None  # None: examine the node, for the doctor.
    meters: list[NamedMeter]  # Those in `job` are not stored.
    settings: Settings
    environment: dict[str, str]  # The inventory's variables, which Slurm is not given.
    exported: dict[str, str]  # The environment of sbatch.
    most_nodes: int  # Cases that ask for more are skipped.
    is_second_try: bool  # The job before this one finished no trial.


class OrderFiles:
    """One job's. The order lasts as long as the job, and its secrets only while the job waits."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.order, self.secrets = folder / f"{name}.order", folder / f"{name}.secrets"

    def write(self, order: Order) -> None:
        self.write_secrets(order)
        stored = order.copy()
        if job := order["job"]:
            stored["job"] = job = {**job, "secrets": {}}
            job.pop("meters", None)
        if _has_secrets(order):
            stored = {**stored, "environment": {}, "meters": []}
        _write_private(self.order, [stored, _has_secrets(order)])

    def write_secrets(self, order: Order) -> None:
        """The inventory's variables go with them, since one may hold a secret's value."""
        if _has_secrets(order):
            of_job = order["job"] and order["job"]["secrets"]
            _write_private(self.secrets, [of_job, order["environment"], order["meters"]])

    def read(self) -> Order | None:
        """None if the order was withdrawn, or has passed to another job."""
        secrets = read_json(self.secrets)  # First, since a cancel removes the order first.
        if not (stored := read_json(self.order)):
            return None
        order: Order = stored[0]
        if stored[1]:
            if not secrets:
                raise RigbenchError(_SECRETS_LOST)
            of_job, order["environment"], order["meters"] = secrets
            if order["job"]:
                order["job"]["secrets"] = of_job
        return order

    def remove(self) -> None:
        self.order.unlink(missing_ok=True)
        self.secrets.unlink(missing_ok=True)


def withdraw_orders(folder: Path, but: OrderFiles | None = None) -> None:
    names = {file.stem for kind in ("order", "secrets") for file in folder.glob(f"*.{kind}")}
    for name in names - {but and but.name}:
        OrderFiles(folder, name).remove()


def _has_secrets(order: Order) -> bool:
    return bool(order["job"] and order["job"]["secrets"]) or may_hold_secret(order["meters"])


def _write_private(path: Path, value: object) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump(value, file)
        file.flush()
        os.fsync(file)
