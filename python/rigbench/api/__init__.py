"""The Python API: benchmark and measure."""
