"""Trials of a server: its launch, and a window under its client's load."""
