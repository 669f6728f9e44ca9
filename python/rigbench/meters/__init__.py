"""Energy meters: their protocol, the counter and power bases, and the sources."""
