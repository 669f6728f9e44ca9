"""A run's means in the formats of services that track them: one file for each."""
