"""Keeping secrets out of logs, files and records."""
