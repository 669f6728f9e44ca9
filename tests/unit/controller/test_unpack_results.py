import io
import json
import tarfile

import pytest

from rigbench.controller.unpack_results import receive
from rigbench.errors import RigbenchError
from rigbench.model.same_host import merge_host
from rigbench.store.files import file_digest
from rigbench.store.trials import trial_record, unmeasured

KEYS = {"case": "c", "host": "h", "workload": "w", "task": "train", "params": {}}
TRIAL = trial_record(unmeasured("skipped", "no"), id="t", repetition=1, attempt=1, **KEYS)
GOOD = ("trials/t/trial.json", tarfile.REGTYPE, json.dumps(TRIAL).encode())


@pytest.fixture
def deliver(tmp_path):
    folder = tmp_path / "run/hosts/h"
    (folder / ".incoming").mkdir(parents=True)
    archive = folder / ".incoming/archive"

    def deliver(*members, digest=None):
        with tarfile.open(archive, "w:gz") as tar:
            for name, kind, content in members:
                member = tarfile.TarInfo(name.format(tmp=tmp_path))
                member.type, member.size, member.linkname = kind, len(content), str(tmp_path)
                tar.addfile(member, io.BytesIO(content))
        return receive(archive, digest or file_digest(archive), folder)

    deliver.kept = lambda: [
        str(path.relative_to(tmp_path))
        for path in tmp_path.rglob("*")
        if path.is_file() and ".incoming" not in path.parts
    ]
    return deliver


def test_a_trial_arrives(deliver):
    assert [trial["id"] for trial in deliver(GOOD)] == ["t"]
    assert deliver.kept() == ["run/hosts/h/trials/t/trial.json"]


@pytest.mark.parametrize(
    "member",
    [
        ("trials/t/../../../../../outside", tarfile.REGTYPE, b"x"),
        ("{tmp}/outside", tarfile.REGTYPE, b"x"),
        ("plan.json", tarfile.REGTYPE, b"{}"),
        ("trials/t/link", tarfile.SYMTYPE, b""),
        ("trials/t/link", tarfile.LNKTYPE, b""),
        ("trials/t/pipe", tarfile.FIFOTYPE, b""),
        ("trials/u/trial.json", tarfile.REGTYPE, b'{"id": '),
        ("trials/u/stdout.log", tarfile.REGTYPE, b"no record"),
    ],
)
def test_an_archive_with_anything_else_leaves_nothing(deliver, member):
    with pytest.raises(RigbenchError, match="refused"):
        deliver(GOOD, member)
    assert deliver.kept() == []


def test_an_archive_damaged_on_its_way_is_not_acknowledged(deliver):
    with pytest.raises(RigbenchError, match="the host still has them"):
        deliver(GOOD, digest="0" * 64)
    assert deliver.kept() == []


def test_idle_power_is_kept_over_a_resume_unless_the_host_changed():
    first = {"hardware": {}, "software": {"kernel": "1"}, "settings": {}, "energy_parts": ["cpu"]}
    first |= {"idle": {"cpu_power_w": 40}, "packages": {}}
    assert merge_host(first, {**first, "idle": {"cpu_power_w": 45}}) == first
    upgraded = {**first, "software": {"kernel": "2"}}
    merged = merge_host(first, upgraded)
    assert (merged["idle"], merged["earlier"]) == (None, [{"software": {"kernel": "1"}}])
    assert merge_host(merged, upgraded) == merge_host(first, merged) == merged
