"""A container's output, secrets and artifacts are treated as a process's are."""

import json
import os

from tests.support.trials import rule

SECRET = "hf_Zq7Kw9 'a' \"$b\" \\n\n  ä\n"


def test_output_is_in_order_and_survives_the_end(run, engine):
    source = (
        "import os, sys, time; print('x 1', file=sys.stderr); time.sleep(0.5); print('x 81234.5'); "
        "os.kill(os.getpid(), 9)"
    )
    trial = run(["python", "-c", source], metrics={"x": rule(r"x (\S+)")}, secrets={"PIN": "1234"})
    assert trial["reported"] == {"x": [1, 81234.5]}
    assert (trial["stdout"], trial["stderr"][:4]) == ("x ***\n", "x 1\n")
    buffered = engine.derive("ENV PYTHONUNBUFFERED=0")
    assert run("echo $PYTHONUNBUFFERED", image=buffered)["stdout"] == "0\n"


def test_a_secret_arrives_whole_and_the_engine_never_has_it(run, engine, tmp_path):
    containers = engine.socket.parent / "data/containers"
    command = 'printf %s "$T" > $RIGBENCH_DATA/seen; cat /engine/*/*.json > $RIGBENCH_DATA/engine'
    run(command, secrets={"T": SECRET}, volumes=[f"{containers}:/engine:ro"])
    assert (tmp_path / "data/seen").read_text() == SECRET
    stored = (tmp_path / "data/engine").read_text()
    assert "RIGBENCH_DATA" in stored and "Zq7Kw9" not in stored


def test_awkward_artifacts_cost_only_a_reason(run, engine):
    source = """if True:
        import os, pickle
        os.mkdir("a"); os.chdir("a")
        open("fine", "w").close(); open(b"latin-\\xe4", "w").close(); os.mkfifo("fifo")
        with open("held.pkl", "wb") as file: pickle.dump(os.environ["T"], file)
        for _ in range(100): os.mkdir("d"); os.chdir("d")
        open("deep", "w").close()
    """
    image = engine.derive("WORKDIR /app")
    trial = run(["python", "-c", source], image=image, artifacts=["a"], secrets={"T": SECRET})
    assert (trial["status"], trial["flag_details"].get("container_cleanup")) == ("ok", None)
    assert os.listdir(trial["request"].folder / "artifacts/a") == ["fine"]
    for reason in ("held.pkl is withheld", "is too deep", "fifo is a link, or", "latin-"):
        assert reason in trial["missing"]["artifacts"]
    assert "Zq7Kw9" not in json.dumps(trial["missing"])
