"""Parameters that name a revision or a URL, and those that only look like one."""

import pytest

from rigbench.errors import InputError
from rigbench.spec.experiment import load
from rigbench.spec.matrix import case_id


def loaded(tmp_path, keys):
    (tmp_path / "s.yml").write_text(f"workloads:\n- name: w\n  command: 'true'\n  {keys}")
    return load(tmp_path / "s.yml")


def test_a_revision_that_looks_like_a_number_is_labelled_as_typed(tmp_path):
    revs = ["1234567", "1e10", "1e3", "1000", "0012345", "1.10", "1.1"]
    matrix = f"matrix: {{rev: [{', '.join(revs)}, 2e5], lr: [1e-3], exclude: [{{rev: 2e5}}]}}"
    experiment = loaded(tmp_path, 'source: {git: ., rev: "{{ rev }}"}\n  ' + matrix)
    cases = experiment.plan({}, "a")["cases"]
    assert [case["source"]["rev"] for case in cases] == revs
    assert [str(case["params"]["rev"]) for case in cases] == revs
    assert {case["params"]["lr"] for case in cases} == {0.001}


@pytest.mark.parametrize("key", ['source: {git: "%s"}', 'pip: ["git+%s"]', 'build: "%s"'])
def test_only_a_parameter_that_goes_into_a_fetched_url_loses_its_login(tmp_path, key):
    others = ["postgresql://ann:pw@host/db", "postgresql://bob:pw@host/db"]
    matrix = f"matrix: {{url: ['https://me:s3cret@host/a.git'], db: {others}}}"
    experiment = loaded(tmp_path, f"{key % '{{ params.url }}'}\n  {matrix}")
    params = [{"url": "https://host/a.git", "db": each} for each in others]
    assert [case["params"] for case in experiment.cases] == params
    assert [case["case"] for case in experiment.cases] == [case_id("w", "train", p) for p in params]
    assert "s3cret" not in str(experiment.resolved)


@pytest.mark.parametrize("ignore", ["[*.ckpt]", "[a, !b.ckpt]", "\n  - **/out", "\n  - !b.ckpt"])
def test_a_pattern_without_quotes_is_told_to_take_them(tmp_path, ignore):
    with pytest.raises(InputError, match=r"quotes around (a pattern|it)"):
        loaded(tmp_path, f"ignore: {ignore}".replace("\n", "\n  "))
