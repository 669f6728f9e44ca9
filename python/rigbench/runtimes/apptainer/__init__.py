"""The runtime for Apptainer, and for Singularity, which is its older name."""
