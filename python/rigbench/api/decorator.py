"""`@benchmark`: each call of a function, measured in a process of its own."""

from __future__ import annotations

import functools
import inspect
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast, overload

from rigbench.api import child
from rigbench.api.options import Options, listed
from rigbench.api.result import FunctionCall, Result, as_record
from rigbench.api.writers import Writer
from rigbench.errors import InputError, RigbenchError
from rigbench.measuring.bench import Bench
from rigbench.model.plan import main_process
from rigbench.model.reason import Gaps, Reason, gaps
from rigbench.model.records import Measurement, Phase, Scalar
from rigbench.monitors import Monitor
from rigbench.probe import code_flags
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.scratch import Scratch

_Function = TypeVar("_Function", bound=Callable[..., Any])
_LAZY = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_LONGEST_ARGUMENT = 100
_SECRET_NAME = re.compile(r"token(?!iz)|secret|passw|key|credential|auth", re.IGNORECASE)
_UNFINISHED = Reason("not_measured", "the function did not run to its end")


@overload
def benchmark(function: _Function, /) -> _Function: ...
@overload
def benchmark(
    *,
    monitors: Iterable[str | Monitor] = (),
    writers: Iterable[str | Writer] | None = None,
    output_dir: str | os.PathLike[str] = ".",
    interval: float = 0.1,
) -> Callable[[_Function], _Function]: ...
def benchmark(
    function: Any = None,
    /,
    *,
    monitors: Iterable[str | Monitor] = (),
    writers: Iterable[str | Writer] | None = None,
    output_dir: str | os.PathLike[str] = ".",
    interval: float = 0.1,
) -> Any:
    """Run each call in a child process and measure it; return its value or raise its exception.

    By default it writes benchmark_<name>_<timestamp>.json, and with monitors their CSV files too.
    """
    monitors = listed(monitors)
    if writers is None:
        writers = ["json", "csv"] if monitors else ["json"]
    options = Options(monitors, writers, output_dir, interval)

    def decorate(function: _Function) -> _Function:
        if isinstance(function, (classmethod, staticmethod)):
            return cast(_Function, type(function)(decorate(function.__func__)))
        if not callable(function):
            raise InputError(f"@benchmark takes a function, and options by name; not {function!r}")
        if code_flags(function) & _LAZY:
            raise _lazy_error(function)

        @functools.wraps(function)
        def measured(*args: Any, **kwargs: Any) -> Any:
            if child.is_child():  # Recursion, or one benchmark calling another.
                return function(*args, **kwargs)
            return _call(function, args, kwargs, options)

        return cast(_Function, measured)

    return decorate if function is None else decorate(function)


def _lazy_error(function: Callable[..., Any]) -> InputError:
    return InputError(
        f"calling {_name(function)} does none of its work, as it is async or a generator; "
        "benchmark a plain function that runs it, or decorate it with @measure()"
    )


def _call(function: Callable[..., Any], args: Any, kwargs: Any, options: Options) -> Any:
    params = _params(function, args, kwargs)
    output_folder = options.output_folder()
    with Bench() as bench, Scratch() as folder:
        scratch = folder.path
        (scratch / "out").mkdir()
        request = TrialRequest(
            [main_process(child.prepare(scratch, function, args, kwargs))],
            folder=scratch,
            cwd=Path.cwd(),
            out=scratch / "out",
            host_env=os.environ,
            interval_s=options.interval_s,
            monitors=options.monitors(),
            parser="none",
            show_output=True,
        )
        measurement = bench.run(request)
        outcome = child.outcome(scratch)
        if outcome and outcome.is_lazy:
            raise _lazy_error(function)
        call = _function_call(function, measurement, has_answered=outcome is not None)
        if outcome is None:
            why = measurement["error"] or "it left through os._exit"
            outcome = child.Outcome(error=RigbenchError(f"{_name(function)} did not return: {why}"))
        trial = as_record(_of_process(measurement, outcome.error), _name(function), params)
        result = Result()
        result.record = {**trial, "function": call}
        options.write(result, output_folder, scratch)
    if outcome.error is not None:
        raise outcome.error
    return outcome.value


def _call_phase(measurement: Measurement) -> Phase | None:
    """The phase in which the child wraps the call."""
    return next((each for each in measurement["phases"] if each["name"] == child.PHASE), None)


def _of_process(measurement: Measurement, error: BaseException | None) -> Measurement:
    """With only the function's own phases, and failed if it raised."""
    call = _call_phase(measurement)
    whole: Measurement = {
        **measurement,
        "reported": {**(call["reported"] if call else {}), **measurement["reported"]},
        "phases": [
            {**phase, "name": phase["name"].removeprefix(f"{child.PHASE}/")}
            for phase in measurement["phases"]
            if phase is not call
        ],
    }
    if error is None:
        return whole
    raised = f"the function raised {type(error).__name__}"
    why = str(error) if isinstance(error, RigbenchError) else raised
    return {**whole, "status": "failed", "error": why}


def _function_call(
    function: Callable[..., Any], measurement: Measurement, has_answered: bool
) -> FunctionCall:
    phase = _call_phase(measurement)
    why: Gaps
    if phase and (has_answered or "phase_unfinished" not in measurement["flags"]):
        metrics, why = phase["metrics"], phase
    else:
        metrics = dict.fromkeys(phase["metrics"] if phase else ["wall_s"])
        why = gaps(dict.fromkeys(metrics, _UNFINISHED))
    return {
        "name": _name(function),
        "annotations": {
            name: kind if isinstance(kind, str) else inspect.formatannotation(kind)
            for name, kind in getattr(function, "__annotations__", {}).items()
        },
        "start_s": phase["start_s"] if phase else None,
        "metrics": metrics,
        "missing": why["missing"],
        "missing_codes": why.get("missing_codes", {}),
    }


def _params(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Scalar]:
    """The arguments that are numbers or short texts. A wrong call raises TypeError at once."""
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # Some built-in functions have none.
        return {}
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    params: dict[str, Scalar] = {}
    for name, value in {**bound.arguments, **kwargs}.items():
        if isinstance(value, str):
            if len(value) <= _LONGEST_ARGUMENT and not _SECRET_NAME.search(name):
                params[name] = value
        elif value is None or isinstance(value, bool):
            params[name] = value
        elif isinstance(value, numbers.Integral):
            params[name] = int(value)
        elif isinstance(value, numbers.Real):
            params[name] = float(value) if math.isfinite(value) else str(value)
    return params


def _name(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))
