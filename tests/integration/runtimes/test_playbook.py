"""The whole way: a spec, SSH, and a user without root whose Python 3.9 has no docker SDK."""

import pytest

from tests.support.sshd import UID


@pytest.mark.slow  # Downloads the docker SDK for Python 3.9.
def test_a_built_image_trains_then_infers_for_an_unprivileged_user(lab, engine):
    engine.admit(UID)
    lab.add_host("gpu1", unprivileged=True, env={**engine.env, "TMPDIR": str(lab.marks)})
    lab.write("image/Dockerfile", f"FROM {engine.image}\nWORKDIR /app")
    lab.write(
        "fit.py",
        "import os, rigbench\n"
        "with rigbench.phase('train'): rigbench.metric('samples', 64)\n"
        "os.mkdir(model := os.environ['RIGBENCH_OUT'] + '/model', 0o700)\n"
        "open(model + '/weights', 'w').write(open(os.environ['RIGBENCH_DATA'] + '/set').read())\n",
    )
    shared = {"build": "image", "container": {"network": "none"}}
    fit = {
        "name": "fit",
        "files": ["fit.py"],
        "setup": "echo learnt > $RIGBENCH_DATA/set",
        "command": "python fit.py",
        "artifacts": ["model"],
        "monitors": ["top"],
        "profile": True,
    }
    infer = {"name": "infer", "needs": ["fit"], "command": "cat {{ needs.fit }}/model/weights"}
    lab.spec({**fit, **shared}, {**infer, **shared})

    lab.rigbench("run", "spec.yml")

    trials = {(each["workload"], each.get("profiled", False)): each for each in lab.trials()}
    assert [each["status"] for each in trials.values()] == ["ok"] * 3
    assert lab.stdout(trials["infer", False]) == "learnt\n"
    assert trials["fit", True]["profile"]["functions"]
    fitted = trials["fit", False]
    assert fitted["reported"] == {"samples": 64} and fitted["metrics"]["cpu_s"] > 0
    assert fitted["image"]["digest"].startswith("sha256:")
    folder = lab.latest / "hosts/gpu1/trials" / fitted["id"]
    assert (folder / "artifacts/model/weights").read_text() == "learnt\n"
    assert (folder / "monitors/top.csv").exists()
    assert {path.lstat().st_uid for path in (lab.folder / "host-0").rglob("*")} == {UID}
    assert not list(lab.marks.iterdir())  # Its temporary folder.
