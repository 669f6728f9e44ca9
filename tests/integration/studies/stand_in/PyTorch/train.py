"""Takes the options of NVIDIA's GNMT train.py that the study uses, and leaves what it leaves."""

import argparse
import json
from pathlib import Path

parser = argparse.ArgumentParser()
for name in [
    "dataset-dir",
    "seed",
    "epochs",
    "hidden-size",
    "train-global-batch-size",
    "save-dir",
    "dllog-file",
]:
    parser.add_argument(f"--{name}", required=True)
options = parser.parse_args()

vocabulary = Path(options.dataset_dir, "vocab.bpe.32000").read_text()
Path(options.save_dir, "model_best.pth").write_text(f"{len(vocabulary)}")
summary = {"train_loss": 5.25, "train_throughput": 61000.5, "test_bleu": 1.75}
record = {"elapsedtime": "2.5", "type": "LOG", "step": [], "data": summary}
Path(options.save_dir, options.dllog_file).write_text(f"DLLL {json.dumps(record)}\n")
