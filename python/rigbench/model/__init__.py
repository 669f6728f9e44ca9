"""The records that both hosts and the controller use, and what their figures mean."""
