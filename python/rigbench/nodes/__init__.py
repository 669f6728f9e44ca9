"""One job on several nodes: their connections, their shared window, and their total."""
