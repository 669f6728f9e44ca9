"""A metric by a run's parameters, for `plot`, `table` and the page."""
