"""Stands in for NVIDIA's GNMT translate.py. Its score is whatever the checkpoint holds."""

import argparse
import json
from pathlib import Path

parser = argparse.ArgumentParser()
for name in ("model", "input", "reference", "output", "batch-size", "dllog-file"):
    parser.add_argument(f"--{name}", required=True)
parser.add_argument("--tables", action="store_true")
options = parser.parse_args()

summary = {"eval_throughput": 9000.25, "eval_bleu": float(Path(options.model).read_text())}
record = {"elapsedtime": "1.5", "type": "LOG", "step": [], "data": summary}
Path("gnmt", options.dllog_file).write_text(f"DLLL {json.dumps(record)}\n")
