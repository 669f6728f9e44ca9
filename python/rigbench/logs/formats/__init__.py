"""One file per log format, each with a class `Reader` that extends `Format`."""
