"""The history of an experiment: reading its runs, and its page and JSON."""
