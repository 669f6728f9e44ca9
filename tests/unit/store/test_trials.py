import pytest

from rigbench.store.trials import unmeasured


@pytest.mark.parametrize(
    ("status", "code"), [("skipped", "not_measured"), ("cancelled", "cancelled")]
)
def test_an_unmeasured_trial_has_a_reason_and_a_code_for_every_metric(status, code):
    trial = unmeasured(status, "why")
    assert trial["metrics"]["wall_s"] is None
    assert trial["missing"] == dict.fromkeys(trial["metrics"], "why")
    assert trial["missing_codes"] == dict.fromkeys(trial["metrics"], code)
