"""What runs on a host: one trial, and the runner of a whole plan."""
