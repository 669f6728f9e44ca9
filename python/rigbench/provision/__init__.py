"""What the provisioning roles decide, change and prove on a host."""
