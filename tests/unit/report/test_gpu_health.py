"""A GPU's fault is told with its host, whatever became of its trial."""

from tests.support.gate import invoke
from tests.unit.report.test_parts import written


def flagged(flag, detail):
    return {"flags": [flag], "flag_details": {flag: detail}}


def test_each_gpu_of_each_host_is_named_once_and_faults_come_first(run):
    run.trial("w", 1, **flagged("gpu_pcie_replays", "GPU 0 replayed 9 transfers"))
    for at, (gpu, errors) in enumerate([(1, 2), (1, 5), (3, 1)]):
        ecc = flagged("gpu_ecc_error", f"GPU {gpu} had {errors} ECC errors")
        run.trial("w", 1, host="b", repetition=at, **ecc)
    run.trial("w", 1, host="c", status="failed", **flagged("gpu_xid_error", "GPU 2 had Xid 79"))
    terminal, markdown, page = written(run)
    expected = [
        "GPU fault on b: GPU 1 had 2 ECC errors. "
        "(An example from 2 trials of w; flag gpu_ecc_error.)",
        "GPU fault on b: GPU 3 had 1 ECC errors. (In 1 trial of w; flag gpu_ecc_error.)",
        "GPU fault on c: GPU 2 had Xid 79. (In 1 trial of w; flag gpu_xid_error.)",
        "GPU warning on a: GPU 0 replayed 9 transfers. (In 1 trial of w; flag gpu_pcie_replays.)",
    ]
    assert "GPU health - " + " - ".join(expected) in terminal
    assert all(line in markdown and line in page for line in expected)
    assert terminal.count("ECC errors") == 2


def test_a_jobs_fault_is_its_nodes_and_a_slurm_trials_its_compute_nodes(run):
    fault = flagged("gpu_xid_error", "GPU 2 had Xid 79")
    run.job("w", 1, {"a": {}, "b": {}}, of_node={"b": fault})
    run.trial("v", 1, host="login", node="n07", **fault)
    terminal, *_ = written(run)
    assert "GPU fault on b: GPU 2" in terminal and "GPU fault on n07: GPU 2" in terminal
    assert terminal.count("GPU fault") == 2


def test_the_gate_names_the_side(base, new):
    base.series("w", [1, 1, 1])
    new.series("w", [1, 1, 1], **flagged("gpu_row_remap", "GPU 0 has a row to remap"))
    said = " ".join(invoke(base, new).output.split())
    assert "GPU fault on a: GPU 0 has a row to remap. (In 3 new trials of w;" in said
