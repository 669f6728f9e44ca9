"""The stored format: the only code that knows its file names and keys."""
