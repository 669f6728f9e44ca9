"""The detached process that runs a whole plan on a host, and the calls that control it."""
