"""From a spec's `phases:` and `samples:` to the tables, the report and the gate."""

import csv

import pytest

from tests.support.rapl import SimulatedRapl

SPEC = """
repetitions: 3
warmup: 0
idle: 0
vars: {last: 2}
workloads:
  - name: gpt
    params: {batch: 16}
    command: sleep 0.1; for i in 0 1 2; do sleep 0.15; echo "iter $i:"; done | tee copy
    phases: {train: {begin: "^iter 0:", end: "^iter {{ vars.last }}:"}}
    samples: "{{ batch * 2 }}"
"""


@pytest.mark.slow
def test_an_unmodified_command_gets_its_rate_or_the_reason_why_not(lab):
    lab.write("spec.yml", SPEC)

    def run(*options):
        printed = lab.rigbench("run", "spec.yml", *options)
        rows = list(csv.DictReader((lab.latest / "trials.csv").read_text().splitlines()))
        return " ".join(printed.split()), rows, str(lab.latest.resolve())

    with SimulatedRapl(lab.folder / "sys") as rapl:
        lab.add_host("gpu1", unprivileged=True, env=rapl.env)
        printed, rows, base = run()
        assert "Samples/s" in printed and "J/sample" in printed and len(rows) == 3
        assert [trial["declared"] for trial in lab.trials()] == [["samples"]] * 3
        watts = rapl.watts("cpu") + rapl.watts("dram")
        for row in rows:
            seconds = float(row["train/wall_s"])
            assert 0.28 < seconds < 0.45
            assert float(row["train/samples_per_second"]) == pytest.approx(32 / seconds)
            joules = float(row["train/energy_per_sample_j"])
            assert joules == pytest.approx(watts * seconds / 32, rel=0.2)
        printed, rows, new = run("--set", "last=60")

    said = "no line of the output matches its end, `^iter 60:`"
    assert said in printed and "^iter 60:" in (lab.latest / "report.html").read_text()
    figures = [v for row in rows for k, v in row.items() if "sample" in k or "train/" in k]
    assert figures and not any(figures)
    for pair in ((base, new), (new, base)):
        assert said in " ".join(lab.rigbench("compare", *pair, expect=1).split())
