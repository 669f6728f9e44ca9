"""How a process runs: on the host itself, or in a container."""
