"""Sources of energy readings, one file each."""
