"""One file for each source of energy readings, with a function `discover(machine)`."""
