"""The measuring core: runs one command, or watches one span of time, and says what it cost."""
