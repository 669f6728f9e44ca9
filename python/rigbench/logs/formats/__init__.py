"""One file per log format, each with a class `Reader` that fits `rigbench.logs.format.Format`."""
