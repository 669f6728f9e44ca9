"""The container's recipe, over SSH, for a user without root whose Python 3.9 has no docker SDK."""

import pytest
import yaml

from tests.support.docs import follow, repeated
from tests.support.sshd import UID


@pytest.mark.slow  # Downloads the docker SDK for Python 3.9.
def test_a_built_image_trains_then_infers_for_an_unprivileged_user(lab, engine):
    engine.admit(UID)
    lab.add_host("gpu1", unprivileged=True, env={**engine.env, "TMPDIR": str(lab.marks)})
    (data := lab.folder / "data").mkdir()
    lab.write(
        "train.py",
        "import os, rigbench\n"
        "assert os.getcwd() == '/app' and os.statvfs('/data').f_flag & os.ST_RDONLY\n"
        "with rigbench.phase('train'): rigbench.metric('samples', 64)\n"
        "os.mkdir(model := os.environ['RIGBENCH_OUT'] + '/model', 0o700)\n"
        "open(model + '/weights', 'w').write(open(os.environ['RIGBENCH_DATA'] + '/set').read())\n",
    )
    ours = {
        "repetitions: 5": repeated(1),
        "pytorch/pytorch:2.4.0-cuda12.4-cudnn9-runtime": engine.image,
        "gpus: 1": "gpus: 0",
        "/srv/data": str(data),
        "ipc: host": "ipc: host, network: none",
    }
    with follow("container", lab, ours) as recipe:
        # The same run also tries the keys that the recipe has no need of.
        spec = yaml.safe_load((lab.cwd / "container.yml").read_text())
        [train] = spec["workloads"]
        train |= {"setup": "echo learnt > $RIGBENCH_DATA/set", "monitors": ["top"], "profile": True}
        infer = {
            "name": "infer",
            "needs": ["train"],
            "command": "cat {{ needs.train }}/model/weights",
        }
        spec["workloads"].append(infer | {key: train[key] for key in ("build", "container")})
        lab.write("container.yml", yaml.safe_dump(spec))
        recipe.shows(recipe.run("rigbench run"), "Samples/s")

    trials = {(each["workload"], each.get("profiled", False)): each for each in lab.trials()}
    assert [each["status"] for each in trials.values()] == ["ok"] * 3
    assert lab.stdout(trials["infer", False]) == "learnt\n"
    assert trials["train", True]["profile"]["functions"]
    fitted = trials["train", False]
    assert fitted["reported"] == {"samples": 64} and fitted["metrics"]["cpu_s"] > 0
    assert fitted["image"]["digest"].startswith("sha256:")
    folder = lab.latest / "hosts/gpu1/trials" / fitted["id"]
    assert (folder / "artifacts/model/weights").read_text() == "learnt\n"
    assert (folder / "monitors/top.csv").exists()
    assert {path.lstat().st_uid for path in (lab.folder / "host-0").rglob("*")} == {UID}
    assert not list(lab.marks.iterdir())  # Its temporary folder.
