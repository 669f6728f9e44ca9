"""The controller's half of a run: ship, start, collect."""
