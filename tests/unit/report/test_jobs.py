"""Jobs on several nodes in the summary, the report and the gate."""

import json
import random
import shutil

import pytest

import rigbench
from rigbench.analysis.analysis import Analysis
from rigbench.report import contents
from rigbench.report.formats import markdown, terminal
from rigbench.report.timelines import timelines_section
from rigbench.store.reader import read_run
from tests.support.gate import invoke
from tests.support.runs import RunBuilder, noisy, phase

CPU = {"cpu": 100.0}
ONE, TWO = ({"params": {"n": n}} for n in (1, 2))


def on(names, watts=CPU):
    return dict.fromkeys(names, watts)


def steady(centre, n=5):
    """Their mean is exactly `centre`."""
    return [centre * (1 + 0.002 * (at - (n - 1) / 2)) for at in range(n)]


@pytest.fixture
def run(tmp_path):
    return RunBuilder(tmp_path / "run", repetitions=5)


def analysed(run):
    run.save()
    return Analysis([read_run(run.folder)])


def texts(run):
    """The terminal's summary and report.md."""
    found = analysed(run)
    both = (
        terminal.render(contents.short_report(found)),
        markdown.render(contents.full_report(found)),
    )
    return [" ".join(text.replace("\\", "").split()) for text in both]


def scaling(run):
    return {one["host"]: one["scaling"] for one in rigbench.load(run.folder).summary}


def facts(cpu="Xeon 6130"):
    hardware = {"cpu_model": cpu, "memory_bytes": 1 << 30, "gpus": []}
    return {"hardware": hardware, "software": {}, "settings": {}, "energy_parts": [], "missing": {}}


def test_hosts_that_only_follow_or_are_left_over_lack_nothing(run):
    run.jobs("ddp", steady(10), on("ba"))
    run.place("ddp", ["b", "a"], left_over="c")

    short, page = texts(run)

    assert "5 trials of 1 case on 3 hosts" in short
    assert "no trial" not in short + page
    assert "ddp on c: too few hosts are left for one more job." in short
    assert "-l b,a,c" in page and "| a+b | –" not in page.partition("## Hosts")[2]
    assert "No node's edge was more than 2.00 ms from" in page
    assert "neither the network's switches nor shared storage" in page


def test_a_large_job_has_a_short_label_and_its_whole_name_in_the_files(run):
    names = [f"n{at:02}" for at in range(12)]
    run.job("ddp", 10, on(names))

    assert "n00+…+n11 (12 nodes)" in texts(run)[0] and "n05+n06" not in texts(run)[0]
    assert rigbench.load(run.folder).summary[0]["host"] == "+".join(names)


def test_a_planned_job_without_trials_is_missed_under_its_own_name(run):
    run.jobs("ddp", steady(10), on("ab"))
    run.place("ddp", ["a", "b"], ["c", "d"])

    assert texts(run)[0].endswith("Hosts - c+d: no trial was recorded.")


@pytest.mark.parametrize("plan", ["", "[", '{"members": 1}', '{"cases": [{"members": 3}]}'])
def test_a_damaged_plan_changes_nothing(run, plan):
    run.jobs("ddp", steady(10), on("ab"))
    before = texts(run)
    (run.folder / "hosts/a/plan.json").write_text(plan)

    assert texts(run) == before


def test_a_failed_job_is_one_failure_with_the_log_of_the_node_that_failed(run):
    error = "on b 2: the command exited with status 3"
    failure = {"status": "failed", "error": f"{error}\nout of memory", "stderr": "waiting"}
    folder = run.job("ddp", 1, on(["b", "b 2"]), **failure)
    (folder / "nodes/1/stderr.log").write_text("out of memory")

    short, _ = texts(run)

    assert f"1 of 1 trial failed: {error}." in short
    assert "nodes/1/stderr.log: | out of memory" in short


def test_a_job_that_timed_out_shows_the_log_of_a_node_that_still_ran(run):
    done = {"a": {"status": "ok"}, "b": {"status": "cancelled"}}
    folder = run.job("ddp", 1, on("ab"), status="timeout", error="stopped", of_node=done)
    (folder / "nodes/1/stderr.log").write_text("stuck")

    assert "nodes/1/stderr.log: | stuck" in texts(run)[0]


def test_an_amended_job_has_its_leaders_history(run):
    run.jobs("ddp", steady(10), on("ba"))
    run.record["amendments"] = [{"time": "2026-01-03T00:00:00Z", "before": {}}]
    run.record["history"] = {"b": {"ddp": {"differences": ["an earlier a.py"]}}}
    run.save()

    results = rigbench.load(run.folder)

    assert results.summary[0]["earlier"] == ["an earlier a.py"]
    assert {row["earlier"] for row in results.trials} == {"an earlier a.py"}


def test_each_job_is_scaled_against_its_own_members(run):
    for host, wall in zip("abcd", (10, 10, 20, 60)):
        run.series("ddp", steady(wall), host=host, watts=CPU, nodes=1, **ONE)
    run.jobs("ddp", steady(6.25), on("ab"), **TWO)
    run.jobs("ddp", steady(30), on("cd"), **TWO)
    run.jobs("ddp", steady(5), on("abcd"), params={"n": 4})

    found = scaling(run)

    figures = {
        host: [one[key] for key in ("nodes", "speedup", "efficiency", "energy", "energy_ratio")]
        for host, one in found.items()
    }
    assert figures["a"] == pytest.approx([1, 1, 1, 1000, 1])
    assert figures["a+b"] == pytest.approx([2, 1.6, 0.8, 1250, 1.25])
    # Alone they do 1/20 and 1/60 of the work a second, so ideally they would need 15 s.
    assert figures["c+d"] == pytest.approx([2, 1, 0.5, 6000, 1.5])
    assert figures["a+b+c+d"] == pytest.approx([4, 3, 0.75, 2000, 0.8])
    assert [base["host"] for base in found["c+d"]["against"]] == ["c", "d"]
    assert "ddp on a+b+c+d runs 3.00× as fast with 4 nodes as with 1" in texts(run)[1]


def test_the_interval_of_a_speed_up_holds_the_truth(tmp_path):
    generator = random.Random(1)
    run = RunBuilder(tmp_path)
    with run.saved_once():
        for at in range(60):
            walls = [[generator.gauss(c, c * 0.05) for _ in range(3)] for c in (10, 30, 10)]
            for host, own in zip("ab", walls):
                run.series(f"w{at}", own, host=host, nodes=1, **ONE)
            run.jobs(f"w{at}", walls[2], on("ab"), **TWO)
    intervals = [one.steps[-1].ci95 for one in analysed(run).scalings]
    held = sum(low <= 1.5 <= high for low, high in intervals)

    assert len(intervals) == 60 and held >= 54
    assert sorted(high - low for low, high in intervals)[30] < 0.4


def test_without_a_one_node_case_the_base_is_the_jobs_inside_it(run):
    run.jobs("ddp", steady(12), on("ab"), **TWO)
    run.jobs("ddp", steady(99), on("cd"), **TWO)
    run.jobs("ddp", steady(10), on("abc"), params={"n": 3})

    found = scaling(run)

    assert (found["a+b+c"]["speedup"], found["a+b+c"]["efficiency"]) == pytest.approx((1.2, 0.8))
    assert found["c+d"] is None


def test_a_mere_label_or_another_model_gives_no_scaling(run):
    for n in (1, 2):
        run.series("label", steady(10 / n), params={"nodes": n})
    run.series("mixed", steady(10), nodes=1, params={"n": 1, "model": "small"})
    run.jobs("mixed", steady(10), on("ab"), params={"n": 2, "model": "large"})

    assert analysed(run).scalings == []


def test_counts_go_before_a_rate_that_may_be_one_nodes(run):
    said = {"samples": 100, "samples_per_second": 10}
    own = {name: {"reported": said} for name in "ab"}
    run.series("ddp", steady(10), nodes=1, watts=CPU, reported=said, **ONE)
    run.jobs("ddp", steady(10), on("ab"), reported=said | {"samples": 200}, of_node=own, **TWO)

    job = scaling(run)["a+b"]

    assert (job["metric"], job["speedup"]) == ("samples_per_second", pytest.approx(2))
    assert (job["energy_metric"], job["energy_ratio"]) == ("energy_per_sample_j", pytest.approx(1))
    assert "the one shown is the first node's, not their sum" in texts(run)[0]


def test_in_a_set_time_the_energy_ratio_is_for_each_sample_and_the_total_is_shown(run):
    def counted(scale):
        return lambda wall: {"reported": {"samples": round(scale * wall)}}

    run.series("ddp", steady(10), nodes=1, watts=CPU, each=counted(1000), **ONE)
    run.jobs("ddp", steady(10), on("ab"), each=counted(1600), **TWO)

    job = scaling(run)["a+b"]

    assert (job["speedup"], job["energy_ratio"]) == pytest.approx((1.6, 1.25))
    assert "2,000.0 ±" in texts(run)[0].partition(" Scaling ")[2]


@pytest.mark.parametrize(
    ("said", "flags", "doubt"),
    [
        ({"samples": 100}, ["partial_count"], "Not every node of a+b reported a count"),
        ({"samples_per_second": 10}, [], "The energy ratio is of totals"),
    ],
)
def test_a_scaling_says_what_it_assumes(run, said, flags, doubt):
    run.series("ddp", steady(10), nodes=1, watts=CPU, reported=said, **ONE)
    run.jobs("ddp", steady(10), on("ab"), reported=said, flags=flags, **TWO)

    assert all(doubt in text for text in texts(run))


def test_unlike_hardware_and_energy_parts_are_told(run):
    run.host("a").host("b", cpu="EPYC")
    run.series("ddp", steady(10), host="a", nodes=1, watts=CPU, **ONE)
    run.series("ddp", steady(10), host="b", nodes=1, watts=CPU | {"gpu": 9.0}, **ONE)
    run.jobs("ddp", steady(5), on("ab"), **TWO)

    job = scaling(run)["a+b"]

    assert (job["energy"], job["energy_ratio"], job["same_hardware"]) == (1000, None, False)
    for text in texts(run):
        assert "The nodes of a+b differ in hardware" in text and "a+b has no ratio" in text


def test_scaling_over_gpus_is_kept_beside_that_over_nodes(run):
    for gpus in (1, 2):
        run.series("ddp", steady(8 / gpus), nodes=1, params={"nodes": 1, "gpus": gpus})
        run.jobs("ddp", steady(5 / gpus), on("ab"), params={"nodes": 2, "gpus": gpus})

    last = rigbench.load(run.folder).summary[-1]["scaling"]

    assert (last["param"], last["speedup"]) == ("nodes", pytest.approx(1.6))
    assert (last["within_nodes"]["param"], last["within_nodes"]["speedup"]) == ("gpus", 2)


def test_a_job_is_a_straggler_only_among_jobs_of_like_members(run):
    run.host("d", governor="powersave").host("f", cpu="EPYC")
    for members, wall in (("ab", 10), ("cd", 13), ("ef", 20)):
        run.jobs("ddp", noisy(wall), on(members))

    [slow] = analysed(run).stragglers

    assert (slow.host.name, [one.what for one in slow.differences]) == ("c+d", ["governor on d"])


@pytest.mark.parametrize(("slowness", "named"), [([1.2] * 5, True), ([1.5] * 4 + [1], False)])
def test_a_node_is_named_only_if_it_stands_out_in_every_trial(run, slowness, named):
    for at, (wall, times) in enumerate(zip(noisy(10), slowness), 1):
        work = {"phases": [phase("train", 1, 7 * times)]}
        own = {"a": {"phases": [phase("train", 1, 7)]}, "b": work}
        watts = {"a": {"cpu": 100.0 * times}, "b": CPU}
        run.job("ddp", wall, watts, repetition=at, of_node=own, **work)

    a, b = rigbench.load(run.folder).summary[0]["by_node"]

    assert [a["slow"], a["hungry"], b["slow"], b["hungry"]] == [False, named, named, False]
    assert b["metrics"]["mean_power_w"]["mean"] == pytest.approx(100)
    for text in texts(run):
        slow = "b is a slow node: in ddp on a+b, the train phase takes 1.20× as long as on a"
        assert (slow in text, "a is a hungry node" in text) == (named, named)


def test_a_node_that_measures_more_is_not_hungry(run):
    run.jobs("ddp", steady(10), {"a": CPU, "b": CPU | {"dram": 50.0}})

    assert analysed(run).odd_nodes == []


def test_a_jobs_timeline_has_each_nodes_total_power(run):
    devices = [{"kind": kind, "id": kind, "column": kind} for kind in ("cpu", "gpu", "node")]
    folder = run.job("ddp", 2, on("ab", {"cpu": 1.0, "gpu": 1.0}), devices=devices)
    for rank in (0, 1):
        rows = "time_s,cpu_power_w,gpu_power_w,node_power_w\n"
        rows += f"0,1,,99\n1,2,{rank}0,99\n2,3,,99\n3,4,5,\n"
        (folder / f"nodes/{rank}/samples.csv").write_text(rows)

    [figure] = timelines_section(analysed(run)).blocks[0].views.values()

    assert {one["name"]: one["v"] for one in figure["data"]["values"]} == {
        "a": [2, 3, 9],
        "b": [12, 13, 9],
    }


def test_under_slurm_the_compute_nodes_are_shown_and_told_apart(run):
    batch = {"id": "7", "restart": 0, "partition": "p", "nodes": ["n1", "n2"], "exclusive": True}
    batch |= {"started": "2026-01-02T03:00:00Z", "ended": "2026-01-02T04:00:00Z", "missing": {}}
    jobs = {"7": batch | {"consumed_energy_j": 20_000.0}}
    run.host("login", nodes={"n1": facts(), "n2": facts()}, slurm_jobs=jobs)
    for at, wall in enumerate(steady(10)):
        where = {"host": "login", "node": f"n{at % 2 + 1}", "repetition": at + 1}
        run.trial("ddp", wall, nodes=1, watts=CPU, **where, **ONE)
    run.jobs("ddp", steady(8), on(["n1", "n2"]), login="login", **TWO)

    short, page = texts(run)

    assert scaling(run)["login"]["speedup"] == pytest.approx(1.25)
    assert "ddp n=1: the trials did not all run on the same compute nodes (n1 and n2)" in short
    assert "| login: n2 | ok | Xeon 6130 |" in page
    assert "| login | 7 | n1 and n2 | 20.00 kJ | 10 | 13.00 kJ |" in page
    run.host("login", nodes={"n1": facts(), "n2": facts("EPYC")})
    assert "The compute nodes of login differ in hardware (n1 against n2)" in texts(run)[0]


@pytest.fixture
def sides(tmp_path):
    def build(name, wall=10, members="ab"):
        run = RunBuilder(tmp_path / name, repetitions=5)
        run.series("alone", steady(3), host=members[0])
        run.series("alone", steady(3), host=members[1])
        run.folders = run.jobs("ddp", noisy(wall, 5, 0.005, name), on(members))
        run.place("ddp", list(members))
        return run

    return build


def failing(*arguments):
    checks = json.loads(invoke(*arguments, "--fail-above", 5, "--json", "-").stdout)["checks"]
    return [(c["host"], c["verdict"], c["message"].rstrip(".")) for c in checks if c["fails"]]


@pytest.mark.parametrize("members", ["ab", "ba", "cd"])
def test_the_gate_judges_a_job_as_one_case(sides, members):
    base = sides("base")

    assert failing(base, sides("same", members=members)) == []
    assert {verdict for _, verdict, _ in failing(base, sides("slow", 12, members))} == {"regressed"}


def test_the_gate_misses_a_jobs_trial_but_only_warns_of_a_nodes_record(sides):
    base, new = sides("base"), sides("new")
    (new.folders[0] / "nodes/1/trial.json").write_text("")

    assert failing(base, new) == []
    assert "nodes/1/trial.json is damaged" in invoke(base, new).output
    shutil.rmtree(new.folders[-1])
    assert failing(base, new) == [("a+b", "broken", "the new side lacks 1 of its planned trials")]


def test_the_gate_fails_a_job_whose_follower_did_not_finish(sides):
    base, new = sides("base"), sides("new")
    new.record["hosts"]["b"] = {"status": "unreachable", "message": "no route"}
    new.save()

    assert failing(base, new) == [("b", "broken", "its run did not finish: no route")]


def test_between_judges_jobs_and_refuses_sides_on_other_hosts(run):
    for rev, wall in (("old", 10), ("new", 10)):
        run.jobs("ddp", steady(wall), on("ab"), params={"rev": rev, "n": 2})
        run.series("ddp", steady(wall), host="a", params={"rev": rev, "n": 1})
        run.series("ddp", steady(wall), host="b", params={"rev": rev, "n": 1})

    assert failing(run, "--between", "rev=old,new") == []
    refused = invoke(run, "--between", "n=1,2")
    assert refused.exit_code == 2 and "the other on a+b" in " ".join(refused.output.split())


def test_under_slurm_the_gate_tells_of_other_nodes_and_refuses_another_number(tmp_path):
    known = {"n1": facts(), "n2": facts(), "n3": facts(), "n4": facts("EPYC")}
    runs = {}
    for used in ("12", "13", "14", "123"):
        runs[used] = RunBuilder(tmp_path / used, repetitions=5).host("login", nodes=known)
        runs[used].jobs("ddp", steady(10), on([f"n{at}" for at in used]), login="login")

    def warned(used):
        return " ".join(
            json.loads(invoke(runs["12"], runs[used], "--json", "-").stdout)["warnings"]
        )

    assert "the compute nodes vary" in warned("13") and "new side on n1 and n3" in warned("13")
    assert "the compute nodes' hardware varies" in warned("14")
    assert failing(runs["12"], runs["123"])[0][1:] == (
        "broken",
        "its number of nodes went from 2 to 3",
    )
