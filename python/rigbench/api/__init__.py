"""Measuring from Python: `@benchmark` and `with measure()`."""

from rigbench.api.block import measure
from rigbench.api.decorator import benchmark
from rigbench.api.result import Result
from rigbench.monitors import Monitor, MonitorResult
from rigbench.monitors.gauge import Gauge

__all__ = ["Gauge", "Monitor", "MonitorResult", "Result", "benchmark", "measure"]
