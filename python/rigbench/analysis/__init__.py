"""Statistics and comparison."""
