"""Whether an interval has to leave out an error that is not known."""

import math

from rigbench.analysis.series import Series
from rigbench.store.values import Key


def has_unknown_error(series: Series, key: Key) -> bool:
    error = series.shared_error(key)
    return error is not None and math.isinf(error.standard_error)
