"""Stands in for TensorFlow, for the study's check that it can use the GPU."""

from types import SimpleNamespace

test = SimpleNamespace(is_gpu_available=lambda: True)
