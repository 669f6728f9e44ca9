"""The controller's side of the CI runners: it alone holds API tokens and decides what to change."""
