"""A host's half of the CI runners: their files, their service, and the lock that jobs take."""
