"""The controller's half of a run: plan, ship, follow, collect."""
