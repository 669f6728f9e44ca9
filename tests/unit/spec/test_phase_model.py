import pytest


def test_phases_and_counts_reach_the_plan(plan, one_workload):
    lines = """
        params: {batch: 16}
        phases:
          train: {begin: '^iter {{ batch }}:', end: ' 60 '}
          train/first: {Begin: null, end: 100}
          rest:
            begin: |
              [^\\n]\\\\n$
        work_phase: train
        samples: "{{ batch * 60 }}"
        tokens: 1e6
    """
    [case] = plan(one_workload(lines))["cases"]
    assert case["phases"] == {
        "train": {"begin": "^iter 16:", "end": " 60 "},
        "train/first": {"begin": None, "end": "100"},
        "rest": {"begin": r"[^\n]\\n$", "end": None},
    }
    assert (case["samples"], case["tokens"]) == (960, 1e6)
    assert plan(one_workload("samples: 1_000"))["cases"][0]["samples"] == 1000


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("phases: {a: {}}", "give `begin:`, `end:` or both"),
        ("phases: {a: }", "needs `begin:`, `end:` or both"),
        ("phases: {begin: x, end: y}", "a phase needs a name"),
        ("phases: {a: x}", "expected a map with keys such as begin, end"),
        ("phases: [a]", "expected a map"),
        ("phases: {a: {start: x}}", "unknown key"),
        ("phases: {a: {begin: '('}}", "not a regular expression"),
        ("phases: {a: {begin: ''}}", "the pattern is empty"),
        ('phases: {a: {begin: "\\bx"}}', "single quotes"),
        ("phases: {a: {begin: 'x++'}}", "possessive"),
        ("phases: {a: {end: 'done\\n'}}", "sees one line"),
        ("phases: {a: {end: '100%|'}}", "matches every line"),
        ("phases: {none: {end: x}}", "choose another name"),
        ("phases: {a/: {end: x}}", "such as train or train/epoch"),
        ("phases: {a: {end: x}, b: {end: y}}\nsamples: 1", "work_phase"),
        ("samples: 0", "above 0"),
        ("tokens: -5", "above 0"),
        ("samples: .inf", "expected a"),
        ("samples: 1,000", "ambiguous"),
        ("samples: batch * 60", "expected a number"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(refusal, one_workload, line, words):
    assert words in refusal(one_workload(line))
