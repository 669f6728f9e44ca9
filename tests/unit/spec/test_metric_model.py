import pytest

from rigbench.spec.description import describe
from rigbench.spec.experiment import load


def test_the_work_phase_and_the_reductions_reach_the_plan(plan, one_workload):
    made = plan(
        one_workload("""
            matrix: {stage: [train/epoch, None]}
            work_phase: "{{ stage }}"
            metrics: {a: {reduce: P99.9}, b: {pattern: '(.*)', skip: 2}, c: {unit: ms}}
        """)
    )
    assert [case["work_phase"] for case in made["cases"]] == ["train/epoch", "none"]
    assert [rule.get("reduction") for rule in made["cases"][0]["metrics"].values()] == [
        {"reduce": "p99.9", "skip": 0},
        {"reduce": "last", "skip": 2},
        None,
    ]
    assert "a (p99.9), b (last after the first 2), c" in describe(made)


def test_they_leave_the_id_alone_and_are_absent_unless_given(write, one_workload):
    """A resumed run is refused if its spec or plan differs from the stored one."""
    bare = load(write(one_workload("metrics: {a: {unit: ms}}")))
    stored = str([bare.resolved, bare.plan({}, "h"), bare.cases])
    assert not any(word in stored for word in ("work_phase", "reduc", "skip"))
    given = load(write(one_workload("work_phase: p\nmetrics: {a: {unit: ms, reduce: sum}}")))
    assert given.cases == bare.cases


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("metrics: {samples: 160}", "not the number 160; a workload reports a value with metric("),
        ("metrics: {samples: '160'}", "not the number 160"),
        ("metrics: {samples: '{{ 16 * 10 }}'}", "not the number 160"),
        ("metrics: {accuracy: 0.9}", "a limit is {min: 0.9}"),
        ("metrics: {a: true}", "write {}"),
        ("metrics: {a: no}", "remove this metric"),
        ("metrics: {a: {pattern: true}}", "add a group"),
        ("metrics: {a: lower}", "write {better: lower}"),
        ("metrics: {a: p95}", "write {reduce: p95}"),
        ("metrics: {a: {reduce: average}}", "a percentile such as p95"),
        ("metrics: {a: {reduce: p101}}", "a percentile such as p95"),
        ("metrics: {a: {skip: -1}}", "from 0 to"),
        ("metrics: {samples: {reduce: mean}}", "are added up"),
        ("metrics: {tokens: {skip: 1}}", "are added up"),
        ("reduce: mean", "belongs to one metric"),
        ("cmd: x", "did you mean 'command'?"),
        ("work_phase: [a, b]", "expected one value"),
        ("work_phase: '{{ host.phase }}'", "same on every host"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(refusal, one_workload, line, words):
    message = refusal(one_workload(line))
    assert message.startswith("spec.yml:2: ")
    assert words in message


@pytest.mark.parametrize("pattern", [r"\d+\.\d+", r"(?<=loss )\S+", "42", r"loss \S+"])
def test_a_pattern_needs_no_group(cases, pattern):
    (case,) = cases(f"metrics: {{a: {{pattern: '{pattern}'}}}}")
    assert case["metrics"]["a"]["pattern"] == pattern


@pytest.mark.parametrize("pattern", ["1e3", "-1", "3.10"])
def test_a_number_that_is_called_a_pattern_needs_no_quotes_as_in_the_release(cases, pattern):
    (case,) = cases(f"metrics: {{a: {{pattern: {pattern}}}}}")
    assert case["metrics"]["a"]["pattern"] == pattern


def test_an_unknown_key_gets_a_short_message(refusal, one_workload):
    message = refusal(one_workload("zzz: 3"))
    assert message.endswith("more in docs/spec.md")
    assert len(message) < 140
