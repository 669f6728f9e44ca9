"""Turns what programs print into metrics. Each log format is one file in `formats/`."""
