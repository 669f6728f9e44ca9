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
from rigbench.api.options import Options, as_record, listed
from rigbench.api.result import Result
from rigbench.api.writers import Writer
from rigbench.errors import InputError, RigbenchError
from rigbench.measuring import Bench
from rigbench.model.records import Scalar
from rigbench.monitors import Monitor
from rigbench.probe import code_flags
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.scratch import Scratch

_Function = TypeVar("_Function", bound=Callable[..., Any])
_LAZY = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_LONGEST_ARGUMENT = 100
_SECRET_NAME = re.compile(r"token(?!iz)|secret|passw|key|credential|auth", re.IGNORECASE)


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
        _require_plain(function)

        @functools.wraps(function)
        def measured(*args: Any, **kwargs: Any) -> Any:
            if child.is_child():  # Recursion, or one benchmark calling another.
                return function(*args, **kwargs)
            return _call(function, args, kwargs, options)

        return cast(_Function, measured)

    return decorate if function is None else decorate(function)


def _require_plain(function: Any) -> None:
    if not callable(function):
        raise InputError(f"@benchmark takes a function, and options by name; not {function!r}")
    if code_flags(function) & _LAZY:
        raise _undone(function)


def _undone(function: Callable[..., Any]) -> InputError:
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
            command=child.prepare(scratch, function, args, kwargs),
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
        if outcome and outcome.is_undone:
            raise _undone(function)
        cut_short = outcome is None and "phase_unfinished" in measurement["flags"]
        if outcome is None:
            why = measurement["error"] or "it left through os._exit"
            outcome = child.Outcome(error=RigbenchError(f"{_name(function)} did not return: {why}"))
        if outcome.error is not None:
            measurement["status"] = "failed"
            kind = type(outcome.error).__name__
            ours = isinstance(outcome.error, RigbenchError)
            measurement["error"] = str(outcome.error) if ours else f"the function raised {kind}"
        result = Result()
        result.record = as_record(measurement, _name(function), params)
        _describe_function(result.record, function, cut_short)
        options.write(result, output_folder, scratch)
    if outcome.error is not None:
        raise outcome.error
    return outcome.value


def _describe_function(
    record: dict[str, Any], function: Callable[..., Any], cut_short: bool
) -> None:
    """The child wraps the call in a phase; here that becomes the record's `function`."""
    call = next((phase for phase in record["phases"] if phase["name"] == child.PHASE), None)
    record["phases"] = [
        {**phase, "name": phase["name"].removeprefix(f"{child.PHASE}/")}
        for phase in record["phases"]
        if phase is not call
    ]
    start_s = call["start_s"] if call else None
    if call:
        record["reported"] = {**call["reported"], **record["reported"]}
    if cut_short or not call:
        names = call["metrics"] if call else ["wall_s"]
        why = "the function did not run to its end"
        call = {"metrics": dict.fromkeys(names), "missing": dict.fromkeys(names, why)}
    annotations = getattr(function, "__annotations__", {})
    record["function"] = {
        "name": _name(function),
        "annotations": {
            name: kind if isinstance(kind, str) else inspect.formatannotation(kind)
            for name, kind in annotations.items()
        },
        "start_s": start_s,
        "metrics": call["metrics"],
        "missing": call["missing"],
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
