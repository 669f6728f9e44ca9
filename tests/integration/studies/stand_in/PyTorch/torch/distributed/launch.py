"""Stands in for PyTorch's launcher, with one process."""

import os
import sys

assert sys.argv[1] == "--nproc_per_node=1"
os.execv(sys.executable, [sys.executable, *sys.argv[2:]])
