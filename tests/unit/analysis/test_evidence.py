from rigbench.analysis.evidence import run_gaps
from rigbench.analysis.pairing import within_run
from rigbench.store.reader import read_run


def test_damage_is_laid_to_its_own_host_and_not_to_one_named_like_a_folder(run):
    run.host("trials")
    *_, last = (run.trial("w", 1, host="a", params={"rev": rev}) for rev in ("base", "new"))
    (last / "trial.json").write_text("")
    pairing = within_run(read_run(run.folder), "rev=base,new")
    assert [host for host, _ in run_gaps(pairing)] == ["a"]
