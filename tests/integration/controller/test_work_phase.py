"""A work phase that never occurs is named."""

import rigbench


def test_a_run_reduces_its_series_and_says_that_a_work_phase_never_occurred(lab):
    serve = """
        echo begin serve > $RIGBENCH_EVENTS
        for ms in 900 10 30 20; do
            echo "metric ms $ms" > $RIGBENCH_EVENTS; echo "$ms ms, 8 samples"
        done
        echo end serve > $RIGBENCH_EVENTS
        echo 1 loss; echo nan loss; echo 3 loss
    """
    metrics = {
        "ms": {"reduce": "max", "skip": 1, "max": 50},
        "ms.p50": {"max": 25},
        "loss": {"pattern": r"(\S+) loss", "reduce": "mean"},
        "samples": {"pattern": r"(\d+) samples", "reduce": "sum"},
    }
    workload = {"name": "w", "matrix": {"p": ["serve", "sreve"]}, "work_phase": "{{ p }}"}
    lab.spec({**workload, "command": serve, "metrics": metrics})
    assert "work phase sreve never ran" in " ".join(lab.rigbench("run", "spec.yml").split())
    rows = {row["params.p"]: row for row in rigbench.load(lab.latest).trials}
    assert ["work_phase_missing" in rows[p]["flags"] for p in ("serve", "sreve")] == [False, True]
    row = rows["serve"]
    assert (row["reported.ms"], row["serve/reported.ms"], row["reported.ms.p50"]) == (30, 30, 20)
    assert (row["samples_per_second"], row["reported.loss"]) == (32 / row["wall_s"], None)
