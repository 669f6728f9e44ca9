"""The host's side of the CI runners: their files, their service, and the lock that jobs take."""
