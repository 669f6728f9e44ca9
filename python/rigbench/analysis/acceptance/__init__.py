"""Which hosts of a run are sound. docs/acceptance.md has the rules."""
