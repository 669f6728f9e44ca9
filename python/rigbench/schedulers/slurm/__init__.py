"""Runs the agent in Slurm batch jobs. The login node only submits them and collects."""
