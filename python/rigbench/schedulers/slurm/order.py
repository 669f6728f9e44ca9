"""What a batch job is to do, and how that reaches it with its secrets.

The order is encrypted into a file that only its owner can read, and the key is in the batch
script, which only Slurm keeps. Neither reveals anything alone. A requeued job finds both again,
even after its node has failed, and a file that outlives its job can no longer be read.
"""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import TypedDict

from rigbench.agent.job import Job
from rigbench.model.slurm import Settings
from rigbench.schedulers.slurm.journal import SlurmJournal

KEY_VARIABLE = "_RIGBENCH_KEY"


class Order(TypedDict):
    job: Job | None  # None: examine the node, for the doctor.
    settings: Settings
    environment: dict[str, str]  # The inventory's variables, which Slurm is not given.
    exported: dict[str, str]  # The environment of sbatch.
    most_nodes: int  # Cases that ask for more are skipped.
    is_second_try: bool  # The job before this one finished no trial.


def file_of(journal: SlurmJournal, key: str) -> Path:
    return journal.sealed_file(hashlib.sha256(key.encode()).hexdigest()[:16])


def seal(journal: SlurmJournal, order: Order) -> str:
    """Returns the key."""
    key = os.urandom(32).hex()
    descriptor = os.open(file_of(journal, key), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with open(descriptor, "wb") as file:
        file.write(_crypt(key, json.dumps(order).encode()))
        file.flush()
        os.fsync(descriptor)
    return key


def unseal(journal: SlurmJournal, key: str) -> Order | None:
    """None if the order was withdrawn, or has passed to another job."""
    try:
        order: Order = json.loads(_crypt(key, file_of(journal, key).read_bytes()))
    except FileNotFoundError:
        return None
    return order


def _crypt(key: str, data: bytes) -> bytes:
    """Hosts have no library of ciphers. SHAKE-256 is a stream cipher for a key used once."""
    stream = hashlib.shake_256(key.encode()).digest(len(data))
    mixed = int.from_bytes(data, "big") ^ int.from_bytes(stream, "big")
    return mixed.to_bytes(len(data), "big")
