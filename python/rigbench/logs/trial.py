"""The name that report/causes.py imports, until it goes by the code `unrecognised_log`."""

from rigbench.logs.trial_metrics import UNRECOGNISED

__all__ = ["UNRECOGNISED"]
