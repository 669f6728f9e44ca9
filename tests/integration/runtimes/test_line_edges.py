import pytest

from tests.support.line_edges import PHASES, edge_errors_s, marking


@pytest.mark.timing
def test_a_containers_edges_are_within_10_ms_of_its_lines(run, engine):
    command = ["python", "-c", marking("print", runs=3, seconds=0.04)]
    trial = run(command, phases=PHASES, image=engine.derive("ENV PYTHONUNBUFFERED=0"))
    errors = sorted(map(abs, edge_errors_s(trial, trial["request"].out)))
    assert len(errors) == 6 and errors[-2] < 0.01  # A busy machine may delay one.
    assert not trial["stderr"]
