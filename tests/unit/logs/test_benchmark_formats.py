"""The versions, modes and traps of vllm-bench, llama-bench, mlperf-loadgen and nccl-tests."""

import json
from random import Random

import pytest

from rigbench.errors import InputError
from rigbench.logs.parsing import UnknownFormat
from tests.support.log_parsing import about, joined, read
from tests.support.log_writers_large import llama_bench, vllm_bench

PERCENTILES = (10, 25, 50, 75, 90, 99)


@pytest.mark.parametrize(
    ("log", "metrics"),
    [
        (
            "Successful requests: 10\nBenchmark duration: 4.000000 s\nTotal input tokens: 1,200\n"
            "Request throughput: 2.50 requests/s\nMean TTFT: 12.50 ms\nP99 TTFT (s): 3.0\n",
            {"requests": 10, "elapsed_s": 4, "input_tokens": 1200}
            | {"requests_per_second": 2.5, "ttft_mean_s": 0.0125},
        ),
        (
            "Throughput: 2.50 requests/s, 900.00 total tokens/s, 300.00 output tokens/s\n"
            "Total num prompt tokens:  2400\nTotal num output tokens:  1200\n",
            {"requests_per_second": 2.5, "total_tokens_per_second": 900, "tokens_per_second": 300}
            | {"input_tokens": 2400, "output_tokens": 1200},
        ),
        (
            "Throughput: 2.50 requests/s, 900.00 tokens/s\n",
            {"requests_per_second": 2.5, "total_tokens_per_second": 900},
        ),
        (
            "Avg latency: 1.5 seconds\n25% percentile latency: 1.25 seconds\n",
            {"latency_mean_s": 1.5, "latency_p25_s": 1.25},
        ),
        (
            json.dumps(
                {"duration": 4.0, "completed": 10, "total_input_tokens": 9}
                | {"request_throughput": 2.5, "request_goodput": None}
                | {"generated_texts": ['{"duration": 7, "completed": 1}'], "p99_itl_ms": 12.5}
            ),
            {"elapsed_s": 4, "requests": 10, "input_tokens": 9}
            | {"requests_per_second": 2.5, "itl_p99_s": 0.0125},
        ),
        (
            json.dumps(
                {"elapsed_time": 4.0, "num_requests": 10, "total_num_tokens": 3600}
                | {"requests_per_second": 2.5, "tokens_per_second": 900.0},
                indent=4,
            ),
            {"elapsed_s": 4, "requests": 10}
            | {"requests_per_second": 2.5, "total_tokens_per_second": 900},
        ),
        (
            json.dumps(
                {"avg_latency": 1.5, "latencies": [1.0, 2.0]}
                | {"percentiles": {p: 1 + p / 100 for p in PERCENTILES}},
                indent=4,
            ),
            {"latency_mean_s": 1.5} | {f"latency_p{p}_s": 1 + p / 100 for p in PERCENTILES},
        ),
    ],
    ids=[
        *("before the table", "throughput", "old throughput", "latency"),
        *("saved", "saved throughput", "saved latency"),
    ],
)
def test_vllm_in_each_mode(log, metrics):
    assert read(log) == ("vllm-bench", metrics, {})


def test_vllm_reads_the_last_table_and_says_if_a_later_run_has_none():
    (first, _), (second, expected) = vllm_bench(Random(0), 1), vllm_bench(Random(1), 2)
    runs = joined([*first, "P99 ITL (ms):   5.00", *second])
    assert read(runs)[1:] == (about(expected), {})
    assert list(read(runs + "Traffic request rate: 8.0\n").missing) == ["last_run"]


@pytest.mark.parametrize(
    ("requests", "missing"), [(0, ["requests_per_second", "tpot_mean_s"]), (5, ["tpot_mean_s"])]
)
def test_vllms_zero_is_no_measurement(requests, missing):
    log = read(
        f"Successful requests:   {requests}\nTotal input tokens:   0\n"
        f"Request throughput (req/s):   {requests}.00\nMean TPOT (ms):   0.00\n"
    )
    assert {name: why.code for name, why in log.missing.items()} == dict.fromkeys(
        missing, "not_measured"
    )


def test_sglangs_table_is_read_only_when_named():
    lines, expected = vllm_bench(Random(0), 1)
    log = joined([*lines, "Total generated tokens (retokenized):    7"])
    with pytest.raises(UnknownFormat, match="not recognised"):
        read(log)
    assert read(log, "vllm-bench").metrics == about(expected)


@pytest.mark.parametrize("form", ["md", "json", "jsonl", "csv", "sql"])
def test_llama_bench_in_each_form_and_beside_its_table(form):
    lines, expected = llama_bench(Random(0), 1, form)
    table = llama_bench(Random(0), 1, "md")[0]
    assert read(joined(lines))[1:] == read(joined(lines + table))[1:] == (expected, {})


def table(*rows):
    return "| model | ngl | test | t/s |\n" + joined(f"| {row} ± 0.50 |" for row in rows)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "cp437"])
def test_llama_bench_of_2023_without_its_heading(encoding):
    log = table("7B | 99 | pp 512 | 2368.80", "7B | 99 | tg 128 | 131.42").partition("\n")[2]
    rates = {"pp512_tokens_per_second": 2368.8, "tg128_tokens_per_second": 131.42}
    assert read(log.encode(encoding)).metrics == rates


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        (["7B | -1", "7B | 1"], ["ngl_minus1", "ngl_1"]),
        (["7B Q4_0 | 33", "13B Q4_0 | 41"], ["model_7b_q4_0", "model_13b_q4_0"]),
        (["7B | 99", "7B | 99"], ["row_1", "row_2"]),
    ],
)
def test_llama_bench_never_lets_one_setting_stand_for_a_sweep(rows, names):
    log = read(table(f"{rows[0]} | tg128 | 10.00", f"{rows[1]} | tg128 | 20.00"))
    assert log.metrics == {f"tg128_{n}_tokens_per_second": v for n, v in zip(names, (10, 20))}
    assert list(log.missing) == ["tg128_tokens_per_second"]


def test_llama_bench_run_again_gives_the_last_result():
    log = table("7B | 99 | tg128 | 10.00") + table("7B | 99 | tg128 | 20.00")
    assert read(log)[1:] == ({"tg128_tokens_per_second": 20}, {})


def summary(scenario, *lines):
    head = ["MLPerf Results Summary", f"Scenario : {scenario}", "Result is : INVALID"]
    return joined([*head, *lines, "Mean latency (ns)               : 2500000"])


@pytest.mark.parametrize(
    ("scenario", "lines", "more"),
    [
        (
            "Offline",
            ["Samples per second: 1.5e+06", "Tokens per second (inferred): 69"],
            {"samples_per_second": 1.5e6, "inferred_tokens_per_second": 69},
        ),
        (
            "Single Stream",
            [
                "90th percentile latency (ns) : 3000000",
                " * Early stopping 90th percentile estimate: 9",
                "QPS w/ loadgen overhead         : 390.50",
                "QPS w/o loadgen overhead        : 400.00",
            ],
            {"latency_p90_s": 0.003, "samples_per_second": 390.5},
        ),
        (
            "Server",
            [
                "Completed samples per second    : 11.07",
                "Completed tokens per second: 1264.46",
                "Scheduled samples per second : 11.08",
                "Mean Time to Output Token (ns)               : 1000",
                "Max Time per Output Token (ns)               : 2000",
            ],
            {"samples_per_second": 11.07, "tokens_per_second": 1264.46}
            | {"tpot_mean_s": 1e-6, "tpot_max_s": 2e-6},
        ),
        ("MultiStream", ["99.0th percentile latency (ns) : 9000000"], {"latency_p99_s": 0.009}),
    ],
)
def test_loadgen_in_each_scenario_after_an_earlier_run(scenario, lines, more):
    earlier = summary("Offline", "Samples per second: 7", "Max latency (ns) : 7")
    run = {"scenario": scenario.replace(" ", ""), "run_status": "INVALID", "valid": 0}
    expected = {**run, "latency_mean_s": 0.0025, **more}
    assert read(earlier + summary(scenario, *lines)) == ("mlperf-loadgen", expected, {})


def test_loadgen_never_gives_the_scheduled_rate_or_a_latency_of_zero():
    lines = ["Scheduled samples per second : 11.08", "Mean First Token latency (ns)   : 0"]
    codes = {name: why.code for name, why in read(summary("Server", *lines)).missing.items()}
    assert codes == {"samples_per_second": "incomplete_log", "ttft_mean_s": "not_measured"}


def detail(**values):
    rest = {"time_ms": 0.1, "namespace": "mlperf::logging"}
    return joined(
        ":::MLLOG " + json.dumps({"key": key, "value": value, **rest})
        for key, value in values.items()
    )


def test_loadgens_detailed_log_is_not_taken_for_a_training_log():
    log = detail(
        effective_scenario="MultiStream",
        result_validity="VALID",
        result_query_count=30,
        result_mean_query_latency_ns=9_000_000,
        result_mean_latency_ns=5_000_000,
    )
    run = {"scenario": "MultiStream", "run_status": "VALID", "valid": 1}
    assert read(log) == ("mlperf-loadgen", {**run, "latency_mean_s": 0.009}, {})
    with pytest.raises(InputError, match="no mlperf-loadgen figures; the run has no results"):
        read(detail(effective_scenario="Offline"))


HEADER = "#   size   count   type   redop   root   time   algbw   busbw #wrong\n"
AVERAGE = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 1.5e-05 \n"
PLACE = "   120.5   10.50   20.25"
TAG = "[1,0]<stdout>:"


@pytest.mark.parametrize(
    "row",
    [
        f"  4096  1024  float  sum{PLACE}  2e-07   1.0  1.00  1.00  2e-07",
        f"  4096  1024  bfloat16  none  -1{PLACE}  0   1.0  1.00  1.00  N/A  2026-01-02 03:04:05",
        f"  4096  1024  int8  sum  -1  1.2e+07  10.50  20.25  0{'  1.00' * 12}",
        f"  4096  1024  half  0{PLACE}  0e+00",
        f"  4096  1024  float  sum  -1a:7:7 [0] NCCL INFO x\n{PLACE}  0  1.0  1.0  1.0  0",
        f"  4096  1024  float  sum  -1{PLACE}  0a:7:7 [0] NCCL INFO x\n  1.0  1.0  1.0  0",
        f"{TAG}  4096  1024  float  sum  -1{TAG}{PLACE}  0{TAG}  1.0  1.0  1.0  0{TAG}",
    ],
    ids=["error", "timestamps", "each iteration", "one place", "broken", "half broken", "tagged"],
)
@pytest.mark.parametrize("header", [HEADER, ""])
def test_nccl_rows(header, row):
    smaller = "  8  2  float  sum  -1  9.0  99.00  99.00  0  9.0  99.00  99.00  0\n"
    assert read(f"{header}{smaller}{row}\n{AVERAGE}").metrics == {
        "avg_bus_bandwidth_gb_s": 1.5e-5,
        "largest_size_bytes": 4096,
        "largest_size_bus_bandwidth_gb_s": 20.25,
        "largest_size_alg_bandwidth_gb_s": 10.5,
        "wrong_values": 0,
    }


def test_nccl_reads_the_last_run_and_counts_errors_only_where_they_were_checked():
    row = "  {}  2  float  sum  -1" + f"{PLACE}  N/A" * 2 + "\n"
    first = HEADER + row.format(4096) + AVERAGE
    assert "wrong_values" not in read(first).metrics
    log = read(first + HEADER + row.format(8) + "  16  4  float  sum  -1\n")
    assert log.metrics["largest_size_bytes"] == 8
    assert list(log.missing) == ["avg_bus_bandwidth_gb_s"]


@pytest.mark.parametrize("style", [{"separators": ",:"}, {"indent": 2}])
def test_nccl_json(style):
    place = {"time": 120.5, "alg_bw": 10.5, "bus_bw": 20.25, "nwrong": 3.0}
    result = {"size": 8, "count": 2, "out_of_place": place, "in_place": place | {"bus_bw": 1.0}}
    end = {"out_of_bounds": {"count": 3, "okay": False}}
    end |= {"average_bus_bandwidth": {"bandwidth": 7.5, "okay": "unchecked"}}
    metrics = read(json.dumps({"results": [result], **end}, **style)).metrics
    assert list(metrics.values()) == [7.5, 8, 20.25, 10.5, 3]
