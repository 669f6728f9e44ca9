"""Following each case over the runs of an experiment."""
