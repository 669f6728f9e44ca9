"""Sends a benchmarked call to a child process, and brings its outcome back.

The child is a fresh interpreter, since CUDA does not survive a fork. cloudpickle sends the function
by value, so a script is not run a second time and a notebook's cell needs no module.
"""

from __future__ import annotations

import json
import os
import pickle
import pkgutil
import sys
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from types import AsyncGeneratorType, FunctionType, GeneratorType
from typing import IO, Any, NamedTuple

import cloudpickle

from rigbench.errors import InputError, RigbenchError
from rigbench.probe import phase

PHASE = "function"
_CALL, _OUTCOME, _LAZY = "call.pickle", "outcome.pickle", "lazy"
# The child takes the parent's sys.path and loads only this file: importing the rest of the API
# would add to the measured time and memory.
_BOOT = (
    "import json, runpy, sys; file, folder = sys.argv[1:]; "
    "sys.path[:], sys.argv[:] = json.load(open(folder + '/setting.json')); "
    "runpy.run_path(file)['serve'](folder)"
)


class ChildTraceback(Exception):
    """Where in the child process the exception below was raised."""


class Outcome(NamedTuple):
    value: Any = None
    error: BaseException | None = None
    is_lazy: bool = False  # It returned a coroutine or a generator, which has yet to run.


class _CallPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the script's classes and functions, to put them in the child's `__main__` too.

    Plain pickle looks for them there, as in `torch.save(model)` or a `multiprocessing.Pool`.
    """

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.definitions: dict[str, object] = {}

    def reducer_override(self, value: object) -> Any:
        if name := _name_in_main(value):
            self.definitions[name] = value
        return super().reducer_override(value)


class _OutcomePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends those back by name: by value, they would replace the parent's methods with copies."""

    def reducer_override(self, value: object) -> Any:
        if name := _name_in_main(value):
            return pkgutil.resolve_name, (f"__main__:{name}",)
        return super().reducer_override(value)


def _name_in_main(value: object) -> str | None:
    if isinstance(value, (type, FunctionType)) and value.__module__ == "__main__":
        is_there = getattr(sys.modules["__main__"], value.__qualname__, None) is value
        return value.__qualname__ if is_there else None
    return None


def is_child() -> bool:
    return hasattr(sys.modules["__main__"], "__rigbench_child__")


def prepare(folder: Path, function: Callable[..., Any], args: Any, kwargs: Any) -> list[str]:
    """Store the call, and return the command that makes it."""
    with (folder / _CALL).open("wb") as file:
        try:
            pickler = _CallPickler(file)
            pickler.dump((function, args, kwargs))
            pickler.dump(dict(pickler.definitions))
        except (pickle.PickleError, TypeError, AttributeError, RuntimeError) as error:
            raise InputError(
                f"the function, its arguments or a global that it uses cannot be sent to a child "
                f"process ({error}); create that object inside the function, or use measure()"
            ) from error
    setting = [list(map(str, sys.path)), sys.argv]
    (folder / "setting.json").write_text(json.dumps(setting))
    flags = ["-u", *["-O"] * sys.flags.optimize]
    return [sys.executable, *flags, "-c", _BOOT, __file__, str(folder)]


def outcome(folder: Path) -> Outcome | None:
    """None if the child died before it could answer."""
    if (folder / _LAZY).exists():
        return Outcome(is_lazy=True)
    if not (folder / _OUTCOME).exists():
        return None
    with (folder / _OUTCOME).open("rb") as file:
        trace = pickle.load(file)
        try:
            sent = pickle.load(file)
        except Exception as error:  # Such as an exception whose __init__ takes other arguments.
            sent, trace = _unsendable(trace, error), trace or ""
    if trace is None:
        return Outcome(value=sent)
    sent.__cause__ = ChildTraceback(f"\n{trace}") if trace else None
    return Outcome(error=sent)


def serve(folder_name: str) -> None:
    folder = Path(folder_name)
    sys.modules["__main__"].__rigbench_child__ = True  # type: ignore[attr-defined]
    pid, trace = os.getpid(), None
    try:
        with (folder / _CALL).open("rb") as file:
            unpickler = pickle.Unpickler(file)
            function, args, kwargs = unpickler.load()
            vars(sys.modules["__main__"]).update(unpickler.load())
        with phase(PHASE):
            sent = function(*args, **kwargs)
    except BaseException as error:
        if os.getpid() != pid:
            raise
        sent, trace = error, traceback.format_exc()
    if os.getpid() != pid:  # The function forked; only the original process answers.
        return
    if isinstance(sent, (Awaitable, GeneratorType, AsyncGeneratorType)):
        getattr(sent, "close", bool)()  # Or Python warns that it was never awaited.
        (folder / _LAZY).touch()
        return
    try:
        _answer(folder, trace, sent)
    except Exception as error:
        _answer(folder, trace or "", _unsendable(trace, error))
    sys.exit(0 if trace is None else 1)


def _answer(folder: Path, trace: str | None, sent: object) -> None:
    """Two pickles, so that the traceback arrives even if the exception cannot be rebuilt."""
    partial = folder / "partial"
    with partial.open("wb") as file:
        pickle.dump(trace, file)
        _OutcomePickler(file).dump(sent)
    partial.rename(folder / _OUTCOME)


def _unsendable(trace: str | None, why: Exception) -> RigbenchError:
    what = trace.strip().rpartition("\n")[2] if trace else "the return value"
    return RigbenchError(f"the child process could not send back {what} ({why})")
