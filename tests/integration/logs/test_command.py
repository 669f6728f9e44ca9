"""`rigbench parse` on files, pipes and the trees of the two studies."""

import gzip
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from rigbench.cli.main import main

TOTAL = "total images/sec: 12.50\n"
ONE_BATCH = "Time for 100 iterations 50.0 seconds. 0.50000 seconds for one mini batch\n"
AVERAGE = "Avg elasped time per mini-batch (sec/mini-batch): 0.25\n"
CAFFE = """{}batch_size: 4096
I1026 00:00:01.000000 1 sgd_solver.cpp:106] Iteration 5, lr = 0.01
I1026 00:00:02.280000 1 sgd_solver.cpp:106] Iteration 15, lr = 0.01
"""
CNTK = """epochSize=81920
minibatchSize=8192
Finished Epoch[ 2 of 2]: [Training] ce = 7.0 * 81920; epochTime=2.5s
"""


@pytest.fixture
def parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, files=()):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return CliRunner().invoke(main, ["parse", *arguments], catch_exceptions=False)

    return run


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_gzipped_pipe():
    command = [sys.executable, "-m", "rigbench", "parse", "--json", "-"]
    done = subprocess.run(command, input=gzip.compress(TOTAL.encode()), capture_output=True)
    record = {"file": "-", "format": "tf_cnn_benchmarks", "metrics": {"samples_per_second": 12.5}}
    assert (done.returncode, json.loads(done.stdout), done.stderr) == (0, record, b"")


def test_bad_files_exit_2_after_the_good_ones_are_read(parse):
    files = {"a.log": "hello\n", "b.log": AVERAGE, "c.log": TOTAL}
    result = parse("--json", "a.log", "b.log", "absent.log", "./c.log", files=files)
    assert result.exit_code == 2
    assert [record["file"] for record in records(result)] == ["./c.log"]
    unknown, ambiguous, absent = result.stderr.splitlines()
    assert "a.log: the format is not recognised; the known ones are caffe" in unknown
    assert "b.log: the format is ambiguous: it could be tensorflow or torch7" in ambiguous
    assert "absent.log: No such file" in absent


@pytest.mark.parametrize("arguments", [["--format", "cafe"], ["--batch-size", "0"], [""]])
def test_bad_arguments_exit_2(parse, arguments):
    result = parse(*arguments, "a.log", files={"a.log": TOTAL})
    assert (result.exit_code, result.stdout) == (2, "")


def test_a_named_format_and_a_batch_size(parse):
    result = parse("--json", "--format", "Torch7", "--batch-size", "8", "a", files={"a": AVERAGE})
    metrics = {"seconds_per_batch": 0.25, "samples_per_second": 32, "batch_size": 8}
    assert records(result) == [{"file": "a", "format": "torch7", "metrics": metrics}]


def test_the_batch_size_of_a_log_wins(parse):
    [record] = records(parse("--json", "--batch-size", "8", "a", files={"a": CNTK}))
    assert record["metrics"]["samples_per_second"] == 32768


def test_a_table_keeps_a_name_as_text_and_explains_what_is_missing(parse):
    result = parse("<b>|.log", files={"<b>|.log": "Batch size:  64 global\n"})
    assert result.stdout.startswith("### &lt;b&gt;\\|.log (tf_cnn_benchmarks)\n")
    assert "| batch_size | 64 |" in result.stdout
    assert "Missing samples_per_second: the run has no" in result.stdout


def test_a_folder_gives_its_logs_and_names_what_it_passed_over(parse, tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    result = parse("--json", ".", files={"x/a.log": TOTAL, "notes.txt": "hi", "train.py": TOTAL})
    assert [record["file"] for record in records(result)] == ["x/a.log"]
    assert (result.exit_code, result.stderr) == (0, "rigbench: passed over notes.txt\n")
    assert parse("y", files={"y/notes.txt": "hi"}).exit_code == 2


TREE = {
    "caffe/output_fcn5_2gpu.log": CAFFE.format("Using GPUs 0, 1\n"),
    "cntk/output_fcn5_Train.log": CNTK,
    "cntk/output_fcn5_4gpu_2node_Train.log": CNTK,
    "tensorflow/output_lstm32.log": ONE_BATCH,
    "torch7/output_fcn5_4gpu.log": AVERAGE,
}


@pytest.mark.parametrize("gpus", ["Using GPUs 0, 1\n", ""])
def test_the_frameworks_tree(parse, gpus):
    result = parse(".", files={**TREE, "caffe/output_fcn5_2gpu.log": CAFFE.format(gpus)})
    heading = "| Tool | FCN-5 | FCN-5, 2 GPUs | FCN-5, 4 GPUs | LSTM-32 |"
    assert [line for line in result.stdout.splitlines() if "| " in line and "--" not in line] == [
        heading,
        "| Caffe |  | 0.128 |  |  |",
        "| CNTK | 0.250 |  |  |  |",
        "| TensorFlow |  |  |  | 0.500 |",
        "| Torch |  |  | 0.250 |  |",
        heading,
        "| Caffe |  | 64000 |  |  |",
        "| CNTK | 32768 |  |  |  |",
        "| TensorFlow |  |  |  | 8192 |",  # 128 sequences of 32 words in half a second.
        "| Torch |  |  | 32768 |  |",
    ]
    assert "convention: TensorFlow LSTM-32: 128; Torch FCN-5, 4 GPUs: 8192" in result.stdout
    assert result.exit_code == 0
    assert "passed over cntk/output_fcn5_4gpu_2node_Train.log" in result.stderr


def test_a_given_batch_size_wins_over_the_convention(parse):
    assert "| Torch | 400 |" in parse("--batch-size", "100", "torch7", files=TREE).stdout


def test_a_broken_log_in_a_tree_is_an_empty_cell_and_an_error(parse):
    result = parse(".", files={**TREE, "torch7/output_fcn5.log": "out of memory\n"})
    assert "| Torch |  |  | 0.250 |  |" in result.stdout
    assert result.exit_code == 2
    assert "torch7/output_fcn5.log: it holds no torch7 figures" in result.stderr


def test_the_green_ai_tree(parse):
    perf = (
        " Performance counter stats for 'system wide':\n {} Joules power/energy-pkg/\n"
        " 100.00 Joules power/energy-ram/\n {} seconds time elapsed\n"
    )
    train = "data/measurements_train/mask_rcnn_PyTorch"
    files = {
        f"{train}_perf_1.txt": perf.format("1,000.00", 2.0),
        f"{train}_perf_2.txt": perf.format("3,000.00", 4.0),
        f"{train}_nvidia_smi_1.txt": "10.00 W\n20.00 W\n",
        f"{train}_nvidia_smi_2.txt": "10.00 W\n[N/A]\n10.00 W\n10.00 W\n",
        "data/measurements_inference/ncf_TensorFlow_perf_1.txt": perf.format("5.00", 1.0),
    }
    result = parse(".", files=files)
    training, inference = result.stdout.split("### Inference")
    assert "| mask_rcnn | PyTorch | 2 | 3.00 | 2000.00 | 100.00 | 35.00 | 2135.00 |" in training
    assert "runs took 2 to 4 s" in training
    assert "| ncf | TensorFlow | 1 | 1.00 | 5.00 | 100.00 |\n" in inference  # No GPU, no total.
    assert (result.exit_code, len(records(parse("--json", ".")))) == (0, 5)


def test_asking_for_a_rate_uses_the_batch_size_that_the_log_prints(parse):
    files = {"a": "batch_size: 64\n" + ONE_BATCH}
    [record] = records(parse("--json", "--batch-size", "8", "a", files=files))
    assert record["metrics"]["samples_per_second"] == 128


def test_a_caffe_excerpt_counts_the_gpus_of_its_name(parse):
    result = parse(".", files={"caffe/output_fcn5_4gpu.log": CAFFE.format("")})
    assert "| Caffe | 128000 |" in result.stdout


def test_gpu_readings_that_stop_early_do_not_pass_for_a_saving(parse):
    perf = " Performance counter stats for 'x':\n 60.0 seconds time elapsed\n"
    stem = "measurements_train/ncf_PyTorch"
    files = {f"{stem}_perf_1.txt": perf, f"{stem}_nvidia_smi_1.txt": "10.00 W\n" * 30}
    assert "run 1 cover 30 s of its 60 s" in parse(".", files=files).stdout
