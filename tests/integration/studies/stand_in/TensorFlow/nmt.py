"""Stands in for NVIDIA's nmt.py. Its speed in inference is whatever the checkpoint holds."""

import argparse
import sys
from pathlib import Path

parser = argparse.ArgumentParser()
for name in ("data_dir", "output_dir", "num_units"):
    parser.add_argument(f"--{name}", required=True)
for name in ("mode", "max_train_epochs", "batch_size", "learning_rate", "infer_batch_size"):
    parser.add_argument(f"--{name}")
options = parser.parse_args()

checkpoint = Path(options.output_dir, "checkpoint")
if options.mode == "infer":
    speed = f"78.48 sent/sec, {checkpoint.read_text()}.00 tokens/sec"
    print(f"eval time for ckpt: 1.57 mins ({speed})", file=sys.stderr)
else:
    checkpoint.parent.mkdir()
    checkpoint.write_text(str(len(Path(options.data_dir, "vocab.bpe.32000").read_text())))
    speed = "2918.36 sent/sec, 139640.48 tokens/sec"
    print(f"training time for epoch 1: 29.37 mins ({speed})", file=sys.stderr)
    print("bleu is 24.31")
print("Experiment took 31 min")
