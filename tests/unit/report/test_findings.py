"""Who wins where, what is no finding, the order of findings, and their links."""

import random
import re
from collections import Counter

import pytest

from rigbench.analysis.analysis import Analysis
from rigbench.report import contents
from rigbench.report.document import Bullets, Finding, Table
from rigbench.report.findings.conclusions import conclusions
from rigbench.report.findings.ranking import Conclusion, Rank, blocks, shown_and_rest
from rigbench.report.formats import markdown, terminal
from rigbench.report.summary import summary_records
from rigbench.store import layout
from rigbench.store.reader import read_run
from tests.support.links import dead_links
from tests.support.load_trials import Server, load
from tests.support.runs import RunBuilder, noisy, phase, write_samples

WATTS = {"cpu": 50.0}
# How long tensorflow takes, and its power, as multiples of pytorch's.
STUDY = {
    ("fcn", "train"): (1.3, 1),
    ("fcn", "infer"): (1.5, 1),
    ("lstm", "train"): (0.8, 1),
    ("lstm", "infer"): (1.15, 0.713),
    ("resnet", "train"): (1, 1),
    ("resnet", "infer"): (1.015, 1),
}


def case(run, framework, model, seconds, *, task="train", power=1, start=2, said=None, **more):
    """Its trials are 0.1% apart, so that ratios are as they were chosen."""
    watts = {"cpu": 50.0 * power}
    times = more.pop("times", [0.999 * seconds, seconds, 1.001 * seconds])
    for at, own in enumerate(times, 1):
        reported = {name: value * (1 + at / 1e5) for name, value in (said or {}).items()}
        run.trial(
            f"{framework}-{task}",
            start + own,
            repetition=at,
            task=task,
            params={"framework": framework, "model": model},
            watts=watts,
            phases=[phase(task, start, own, watts)],
            **{"reported": reported, **more},
        )


def study(run, **more):
    for (model, task), (slower, power) in STUDY.items():
        common = {"task": task, **more}
        case(run, "pytorch", model, 10, said={"loss": 1.0}, **common)
        case(run, "tensorflow", model, 10 * slower, power=power, said={"loss": 1.002}, **common)
    state(run, loss={"unit": None, "better": "lower"})


def state(run, **metrics):
    for one in run.record["cases"]:
        one["metrics"] = metrics
    run.save()


def analysed(run):
    return Analysis([read_run(run.folder)])


def found(run):
    return shown_and_rest(conclusions(analysed(run)))[0]


def table_of(run):
    (table,) = (one.table for one in found(run) if one.table)
    return table


def plain(table):
    """Without the brackets."""
    return [tuple(re.sub(r" \([^)]*\)", "", cell) for cell in row) for row in table.rows]


def assert_linked(analysis):
    document = contents.full_report(analysis)
    lists = (block for block in document.sections[0].blocks if isinstance(block, Bullets))
    every = [one for block in lists for one in block.items]
    assert every and all(one.links for one in every if one.names)
    assert not dead_links(document)
    titles = Counter(table.title for table in document.tables if table.title)
    assert all(titles[link.title] <= 1 for one in every for link in one.links)
    return document


def test_two_frameworks_over_three_models_and_two_tasks(run):
    study(run)
    (only,) = found(run)
    assert only.rank == Rank.REVERSALS
    assert only.finding.claim == (
        "In the work phase, the winner changes: pytorch is faster for fcn training, fcn inference "
        "and lstm inference, by 1.15× to 1.50×; tensorflow is faster for lstm training, by 1.25×; "
        "there is no clear winner for resnet training and resnet inference. For lstm inference, "
        "the faster one uses more energy."
    )
    titles = [column.title for column in only.table.columns]
    assert titles == ["For", "Time in the work phase", "Energy in the work phase"]
    assert plain(only.table) == [
        ("fcn training", "pytorch is 1.30× as fast", "pytorch uses 23% less"),
        ("fcn inference", "pytorch is 1.50× as fast", "pytorch uses 33% less"),
        ("lstm training", "tensorflow is 1.25× as fast", "tensorflow uses 20% less"),
        ("lstm inference", "pytorch is 1.15× as fast", "but tensorflow uses 18% less"),
        ("resnet training", "no clear difference", "no clear difference"),
        ("resnet inference", "within 1.7%", "within 1.7%"),
    ]
    assert only.table.rows[2][1:] == (
        "tensorflow is 1.25× as fast (1.25 to 1.25)",
        "tensorflow uses 20% less (20% to 20%)",
    )
    assert [link.cells for link in only.table.links][2][0] == "lstm training"

    analysis = analysed(run)
    page = markdown.render(assert_linked(analysis))
    assert "## Sweeps" not in page and "| A is slightly worse |" in page
    printed = terminal.render(contents.short_report(analysis)).partition("\nFindings\n")[2]
    for text in (page.split("## ")[1], printed):
        assert "but tensorflow uses 18% less" in text and "loss" not in text
    assert max(map(len, printed.splitlines())) <= 100
    records = summary_records(analysis)
    assert not any(record["best_for"] for record in records)
    tests = [test for record in records for test in record["comparisons"]]
    loss = [one for one in tests if one["by"] == "framework" and "loss" in one["metric"]]
    assert [one["significant"] for one in loss] == [True] * 6


def test_of_three_the_best_is_set_against_the_nearest_that_it_beats(run):
    for model, times in {"a": (10, 12, 20), "b": (10, 15, 10.01)}.items():
        for framework, seconds in zip("xyz", times):
            case(run, framework, model, seconds)
    assert [row[1] for row in plain(table_of(run))] == [
        "x is 1.20× as fast as y",
        "x is 1.50× as fast as y; no clear lead over z",
    ]
    assert found(run)[0].finding.claim.endswith("by 1.20×; x or z is fastest for b training.")
    assert found(run)[0].rank == Rank.DIFFERENCES


def test_the_best_of_many_values_is_tested_against_its_rivals_and_not_only_the_first(run):
    for threads, seconds in ((1, 40), (2, 20), (4, 12), (8, 8), (16, 8.02), (32, 11)):
        walls = [0.99 * seconds, seconds, seconds, 1.01 * seconds]
        run.series("w", walls, params={"threads": threads})
    assert plain(table_of(run)) == [
        ("w", "threads=8 is 1.38× as fast as threads=32; no clear lead over threads=16")
    ]


def test_a_row_with_too_few_trials_says_so(run):
    for model, times in (("a", [20, 20.1, 20.2]), ("b", [9, 30])):
        case(run, "x", model, 10)
        case(run, "y", model, 0, times=times)
    table = table_of(run)
    assert table.rows[1][1] == "too few trials" and "run more" in table.note


def test_caveats_stay_with_their_rows(run):
    for model, device in (("a", "cuda"), ("b", "cpu")):
        case(run, "x", model, 10, reported={"device": "cuda"})
        case(run, "y", model, 20, reported={"device": device}, start=2)
    (only,) = found(run)
    assert only.finding.claim == (
        "In the train phase, x is faster than y throughout, by 2.00×. For b training: They ran on "
        "different devices: cpu (y) and cuda (x)."
    )
    assert [row[-1] for row in only.table.rows] == ["", "different devices"]


def test_a_start_up_that_undoes_the_win_is_told(run):
    for model, start in (("a", 2), ("b", 30)):
        case(run, "x", model, 10, start=start)
        case(run, "y", model, 20)
    assert found(run)[0].finding.claim.endswith("the slower for b training.")
    assert_linked(analysed(run))


def test_energies_of_different_parts_have_their_own_column(run):
    run.host("a").host("b", cpu="EPYC")
    for name, theirs in (("v", {"cpu": 50, "gpu": 9}), ("w", {"cpu": 50})):
        run.series(name, noisy(10), host="a", watts={"cpu": 50, "gpu": 9})
        run.series(name, noisy(20), host="b", watts=theirs)
    table = table_of(run)
    assert [column.title for column in table.columns][2:] == [
        "Energy in the whole process",
        "Energy (CPU only) in the whole process",
    ]
    assert [row[2:].count("–") for row in table.rows] == [1, 1]


def test_hosts_that_agree_share_a_row_and_one_that_does_not_has_its_own(run):
    for host, seconds in {"a": 13, "b": 15, "c": 8}.items():
        case(run, "x", "m", 10, host=host)
        case(run, "y", "m", seconds, host=host)
    assert [row[:3] for row in plain(table_of(run))] == [
        ("m training", "a and b", "x is 1.30× to 1.50× as fast"),
        ("m training", "c", "y is 1.25× as fast"),
    ]


def fleet(run, hosts, models, slower, seed=0):
    """Three trials with 4% noise, which show little on any one host."""
    generator = random.Random(seed)
    with run.saved_once():
        for host in range(hosts):
            for model in range(models):
                for framework, seconds in (("x", 10), ("y", 10 * slower(host, model))):
                    walls = [generator.gauss(seconds, 0.04 * seconds) for _ in range(3)]
                    params = {"framework": framework, "model": f"m{model}"}
                    run.series(framework, walls, host=f"h{host}", params=params, watts=WATTS)


def test_a_fleet_has_a_small_table_and_keeps_the_rows_that_it_links_to(run):
    fleet(run, 20, 15, lambda _, model: 0.8 if model == 14 else 1.2)
    document = assert_linked(analysed(run))
    table = next(block for block in document.sections[0].blocks if isinstance(block, Table))
    assert (len(table.rows), table.left_out) == (12, 3)
    for _, time, energy in (map(str.split, row) for row in table.rows):
        saved = 1 - 1 / float(time[2].rstrip("×"))
        assert (energy[0], float(energy[2].rstrip("%"))) == (
            time[0],
            pytest.approx(100 * saved, abs=1),
        )
    assert Counter(row[1][0] for row in table.rows) == {"x": 11, "y": 1}
    assert "all 20 hosts" in table.note
    tests = next(one for one in document.tables if one.title == "By framework")
    rows = [row for row in tests.rows if row[0] == "m14 training"]
    assert [(row[1], row[-1]) for row in rows[:2]] == [("20 together", "A is better")] * 2
    assert len(rows[2:]) == 20 * 2


def test_a_host_that_contradicts_its_fleet_is_not_averaged_away(run):
    for host in range(7):
        case(run, "x", "m", 10, host=f"h{host}")
        case(run, "y", "m", 5 if host == 3 else 12 + host / 100, host=f"h{host}")
    assert [row[1:3] for row in plain(table_of(run))] == [
        ("6 hosts", "x is 1.20× as fast"),
        ("h3", "y is 2.00× as fast"),
    ]


def test_a_host_that_lacks_a_side_has_a_row_only_if_it_shows_another_winner(run):
    partial = {"h5": {"x": 10, "z": 20}, "h6": {"y": 15, "z": 20}, "h7": {"x": 30, "y": 15}}
    for host in (f"h{number}" for number in range(8)):
        for framework, seconds in partial.get(host, {"x": 10, "y": 15, "z": 20}).items():
            case(run, framework, "m", seconds, host=host)
    (only,) = (one for one in found(run) if one.table)
    assert [row[1] for row in only.table.rows] == ["5 hosts", "h7"]
    assert "for m training on h7" in only.finding.claim and "lacks one" in only.table.note


@pytest.mark.parametrize(("names", "is_news"), [("ab", True), ("abcde", False)])
def test_a_few_workloads_are_rivals_and_many_are_a_suite(run, names, is_news):
    for at, name in enumerate(names, 1):
        for threads in (1, 2):
            run.series(name, noisy(at / threads), params={"threads": threads})
    claims = " ".join(one.finding.claim for one in found(run))
    assert "threads=2 is faster" in claims
    assert ("a is faster than b throughout" in claims, len(found(run))) == (is_news, 1 + is_news)


def test_like_hosts_that_differ_in_energy_alone_get_one_finding(run):
    for host, power in enumerate((1.3, 1, 1.15, 1, 0.8, 1, 1)):
        for model in "mn":
            case(run, "x", model, 10, host=f"h{host}", power=power)
    (only,) = (one.finding.claim for one in found(run) if "energy" in one.finding.claim)
    assert only == (
        "In the train phase, h0 uses 1.30× the energy (CPU) of the median host with the same "
        "hardware, in 2 cases. The energy also differs on h2 (1.15× in 2 cases) and h4 (0.800× in "
        "2 cases)."
    )
    assert_linked(analysed(run))


def test_a_straggler_does_not_stand_for_its_hardware(run):
    for host, seconds in enumerate((15, 10, 10, 12, 12, 12)):
        run.host(f"h{host}", cpu="EPYC" if host > 2 else "Xeon")
        for model in "mn":
            case(run, "x", model, seconds, host=f"h{host}")
    assert "h1 is faster than h3 throughout, by 1.20×." in found(run)[1].finding.claim
    assert_linked(analysed(run))


def test_a_straggler_that_is_also_less_accurate_is_named_for_both(run):
    case(run, "x", "m", 12, host="a", said={"accuracy": 0.5})
    case(run, "x", "m", 10, host="b", said={"accuracy": 0.9})
    state(run, accuracy={"unit": None, "better": "higher"})
    slow, wrong = (one.finding.claim for one in found(run))
    assert slow.startswith("a is a straggler") and wrong.startswith("b has 1.80× the accuracy of a")


@pytest.mark.parametrize("odd", [{"x": 12.1}, {"y": 10.1}], ids=["slow", "fast"])
def test_one_odd_host_does_not_hide_a_win_on_the_others(run, odd):
    for host in range(5):
        for model in "mn":
            for framework, seconds in ({"x": 10, "y": 12} | ({} if host else odd)).items():
                case(run, framework, model, seconds, host=f"h{host}")
    assert ("m training", "4 hosts", "x is 1.20× as fast") in [r[:3] for r in plain(table_of(run))]


def test_no_side_wins_throughout_if_it_failed_somewhere(run):
    for model in "abc":
        case(run, "x", model, 10, status="failed" if model == "c" else "ok")
        case(run, "y", model, 20)
    assert found(run)[1].finding.claim == (
        "In the train phase, x is faster than y for a training and b training, by 2.00×. There is "
        "no result for x-train model=c."
    )


def test_hosts_together_rule_out_what_each_leaves_open(run):
    for host in range(5):
        for framework in "xy":
            case(
                run,
                framework,
                "m",
                0,
                times=[7, 10 + host / 50 * (framework == "x"), 13],
                host=f"h{host}",
            )
    (claim,) = (one.finding.claim for one in found(run) if one.tests)
    assert claim.endswith("by framework in the train phase; one of up to 0.3% could be hidden.")


@pytest.mark.parametrize("seed", range(3))
def test_a_fleet_names_no_winner_where_there_is_none(tmp_path, seed):
    fleet(run := RunBuilder(tmp_path), 6, 3, lambda *_: 1, seed)
    assert not [one for one in found(run) if one.rank < Rank.UNDECIDED and one.tests]


@pytest.mark.parametrize(
    ("name", "better", "values", "said"),
    [
        ("loss", "lower", (1.0, 1.002), "are within 0.2% of each other."),
        ("loss", "lower", (1.0, 1.05), "y has 1.050× the loss of x"),
        ("accuracy", "higher", (0.90, 0.918), "y has 1.020× the accuracy of x"),
        ("accuracy", "higher", (0.500, 0.501), "are within 0.2% of each other."),
        ("reward", "higher", (-5, 5), "The reward is 5.00 for y, against -5.00 for x."),
    ],
)
def test_a_trivial_difference_is_no_finding_and_is_not_denied(run, name, better, values, said):
    for framework, value in zip("xy", values):
        case(run, framework, "m", 10, said={name: value})
    state(run, **{name: {"unit": None, "better": better}})
    (only,) = found(run)
    assert said in only.finding.claim and "no significant" not in only.finding.claim


def test_one_pair_whose_faster_side_uses_more_energy_is_a_reversal(run):
    case(run, "x", "m", 10)
    case(run, "y", "m", 12, power=0.5)
    (only,) = found(run)
    assert only.rank == Rank.REVERSALS
    assert only.finding.claim.endswith("So the faster one uses more energy.")


@pytest.mark.parametrize(("param", "is_news"), [("batch", False), ("threads", True)])
def test_that_more_work_takes_longer_is_no_news(run, param, is_news):
    for engine, slower in (("x", 1), ("y", 2)):
        for value in (1, 4):
            run.series("w", noisy(slower * value), params={"engine": engine, param: value})
    assert len(found(run)) == 1 + is_news


def test_models_alone_give_their_means_first_and_no_sweep(run):
    for model, seconds in (("a", 1), ("b", 2), ("c", 3)):
        case(run, "x", model, seconds)
    assert [one.rank for one in found(run)][:4] == [*[Rank.MEANS] * 3, Rank.EXPECTED]
    assert not analysed(run).sweeps
    assert_linked(analysed(run))


def test_a_benchmark_that_times_itself_is_told_by_its_rates(run):
    for name, seconds in (("matmul", 3), ("memory", 9)):
        said = {"reported": {f"{name}_rate": 100}, "work_phase": "none", "watts": WATTS}
        run.series(name, noisy(seconds), params={"test": name}, **said)
        run.record["cases"][-1]["metrics"] = {f"{name}_rate": {"unit": "GB/s", "better": "higher"}}
    run.save()
    assert [one.finding.claim for one in found(run)] == [
        "matmul reports 100 GB/s (matmul_rate), over 10 trials.",
        "memory reports 100 GB/s (memory_rate), over 10 trials.",
    ]
    assert_linked(analysed(run))


def test_a_host_whose_own_rate_is_low_is_named(run):
    for host, rate in (("a", 100), ("b", 70)):
        rates = iter(noisy(rate))
        said = {"each": lambda _, rates=rates: {"reported": {"copy": next(rates)}}}
        run.series("memory", noisy(3), host=host, work_phase="none", **said)
    state(run, copy={"unit": "GB/s", "better": "higher"})
    first = found(run)[0]
    assert first.rank < Rank.UNDECIDED and re.search(r"\bb\b", first.finding.claim)


def test_many_findings_of_one_kind_hide_no_other_kind():
    many = [Conclusion(rank, Finding(rank.name, "")) for rank in reversed(Rank) for _ in range(20)]
    (bullets,) = blocks(*shown_and_rest(many))
    *shown, more = bullets.shown
    counts = Counter(one.claim for one in shown)
    assert list(counts) == [rank.name for rank in Rank]
    assert [counts[name] for name in ("FAILURES", "SLOW_HOSTS", "REVERSALS")] == [20] * 3
    assert more == f"And {len(many) - len(shown)} more."


def test_every_kind_of_finding_links_to_its_evidence(run):
    for host in "ab":
        for count in (1, 2):
            common = {"host": host, "watts": WATTS}
            run.series("scale", noisy(10 / count, 3), params={"gpus": count}, **common)
            run.series("p", noisy(9 * count, 3), params={"gpu_power_limit": count}, **common)
            run.series("q", noisy(8 * count, 3), params={"governor": count}, **common)
            run.series("named", noisy(count), params={"host": count}, **common)
    for engine, slowness in (("x", 1.0), ("y", 1.5)):
        for users in (1, 8):
            params = {"engine": engine, "users": users}
            run.under_load("chat", load(users), Server(slowness=slowness), n=3, params=params)
    for at, wall in enumerate(noisy(10, 3), 1):
        watts = {"a": {"cpu": 150.0}, "b": {"cpu": 100.0}}
        job = run.job("ddp", wall, watts, repetition=at)
        for node in (job / layout.NODES).iterdir():
            write_samples(node, wall, rows=10)
    every = conclusions(analysis := analysed(run))
    ranks = {Rank.SLOW_HOSTS, Rank.LOADS, Rank.BEST_SETTINGS, Rank.DIFFERENCES, Rank.SCALING}
    assert {one.rank for one in every if one.finding.names} >= ranks
    assert_linked(analysis)
