"""What a trial's output adds to its record."""

import pytest

from rigbench.logs.transcript import Transcript
from rigbench.logs.trial_metrics import read_transcript

TOTAL = "total images/sec: 12.50\n"


@pytest.fixture
def trial(tmp_path):
    def run(stdout, stderr="", parser="auto", **rules):
        transcript = Transcript(tmp_path / "stdout.log", tmp_path / "stderr.log")
        sizes = [
            log.path.write_bytes(output.encode() if isinstance(output, str) else output)
            for log, output in zip(transcript.logs, (stdout, stderr))
        ]
        transcript.add_turn(sizes[0], 0)
        transcript.add_turn(0, sizes[1])
        return read_transcript(transcript, parser, rules)[0]

    return run


def test_both_streams_are_one_log(trial):
    speed = "eval time for epoch 1: 1.57 mins (78.48 sent/sec, 4283.88 tokens/sec)\n"
    reported = trial("bleu is 1.5\nbleu is 2.5", speed).reported
    assert (reported["bleu"], reported["eval_tokens_per_sec"]) == ([1.5, 2.5], [4283.88])


@pytest.mark.parametrize(
    "output", ["", "hello\n", b"PK\x03\x04", b"\x1f\x8bnot gzip", b"\xff\xfe\0"]
)
def test_a_parser_that_finds_nothing_leaves_a_reason(trial, output):
    is_text = output == "hello\n" or output[:1] == b"\xff"
    reported, reasons = trial(output)
    codes = {name: reason.code for name, reason in reasons.items()}
    assert (reported, codes) == ({}, {"parser": "unrecognised_log"} if is_text else {})
    reported, reasons = trial(output, parser="keras")
    assert reported == {}
    assert "keras" in reasons["parser"].text
    assert reasons["parser"].code == "not_reported"


def test_ambiguous_output_gives_no_guess(trial):
    reported, reasons = trial(TOTAL, "bleu is 1.50\n")
    assert reported == {}
    assert "gnmt or tf_cnn_benchmarks; set `parser:`" in reasons["parser"].text
    assert reasons["parser"].code == "ambiguous_log"


def test_no_parser_leaves_only_the_rules(trial):
    assert trial(TOTAL, parser="none") == ({}, {})
    assert trial(TOTAL, parser="none", rate=r"sec: (\S+)") == ({"rate": 12.5}, {})


def test_a_rule_replaces_the_metric_of_its_name_even_when_it_finds_nothing(trial):
    assert trial(TOTAL + "mine 3\n", samples_per_second=r"mine (\d)").reported == {
        "samples_per_second": 3
    }
    reported, reasons = trial(TOTAL, samples_per_second=r"mine (\d)")
    assert reported == {}
    assert r"mine (\d)" in reasons["samples_per_second"].text
    assert reasons["samples_per_second"].code == "not_reported"


@pytest.mark.parametrize(
    ("output", "pattern", "value"),
    [
        ("acc 0.5\racc \x1b[32m0.75\x1b[0m\r\nacc 1", r"^acc (\S+)$", [0.5, 0.75, 1]),
        ("run 7: 12 ms", r"run (\d): (?P<value>\d+) ms", 12),
        ("b=2", r"a=(\d)|b=(\d)", 2),
        ("42", r"\d+", 42),
        ("It took 1.5.", r"took ([\d.]+)", 1.5),
        ("rate 1.234,5", r"rate (\S+)", 1234.5),
        ("rate 1,234 at loss 0.25", r"rate (\S+)", 1234),
        ("loss value\nloss 2", r"loss (\S+)", 2),
        ("loss\n5\nloss 2", r"loss\s+(\d)", 2),
        ("{" + '"a": 1, ' * 9000 + '"b": 25, ' + '"c": 1, ' * 9000, r'"b": (\d+)', 25),
        ("1" * 900_000 + " then 5 ms", r"(\d+) ms", 5),
    ],
    ids=range(11),
)
def test_a_rule_picks_its_values(trial, output, pattern, value):
    assert trial(output, x=pattern) == ({"x": value}, {})


@pytest.mark.parametrize(
    ("output", "reason"), [("x 1\nx nan\n", "'nan'"), ("x 1,234\nx 5\n", "1234 or 1.234")]
)
def test_a_rule_gives_a_reason_and_not_a_doubtful_number(trial, output, reason):
    reported, reasons = trial(output, x=r"x (\S+)")
    assert reported == {}
    assert reason in reasons["x"].text
    assert reasons["x"].code == "bad_value"
