"""Checks a stored record against its type in model/records.py, and fills in what it may omit."""

from __future__ import annotations

import re
import sys
import typing
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Optional, Union, cast, get_args, get_origin

import typing_extensions
from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from rigbench.model import records
from rigbench.store.reductions import REDUCE_PATTERN

_Record = typing.TypeVar("_Record")
_LARGEST = int(sys.float_info.max)
# Version 0.1 stored no codes, and reports go by those of these two. These are its exact words.
_TRIALS_FAILED = re.compile(r"\d+ of \d+ trials failed")
_UNRECOGNISED = "the output is in no known format; give `metrics:` patterns, or set `parser: none`"

# What a key means where it is absent or null. Besides, a required list or map is then empty, but
# for `metrics`, and a required key that may be null is null.
_DEFAULTS: dict[object, dict[str, object]] = {
    records.Trial: {
        **{key: {} for key in ("tuning", "image", "profile", "reductions")},
        **dict.fromkeys(("work_phase", "cut_series", "idle")),
        "attempt": 1,
        "started": "",
    },
    records.Device: {"metrics": {}, "column": ""},
    records.Host: {"software": {}, "settings": {}, "earlier": []},
    records.Facts: {"software": {}, "settings": {}},
    records.HardwareFacts: {"memory_bytes": None, "gpus": []},
    records.IdlePower: {"seconds": None},
    records.Run: {
        **{key: {} for key in ("spec", "options", "versions")},
        **dict.fromkeys(("id", "started", "spec_file"), ""),
        "seed": None,
    },
    records.Case: {"metrics": {}},
}


class _Spec(typing.TypedDict, total=False):
    """The part of a spec that a report computes with."""

    electricity: _Electricity | None
    max_slowdown: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None


class _Electricity(typing.TypedDict, total=False):
    carbon_g_per_kwh: float | None
    price_per_kwh: float | None


# Keys that are checked against another type than the one that they are declared with.
_CHECKED_AS: dict[object, dict[str, Any]] = {
    records.Reduction: {
        "reduce": Annotated[str, Field(pattern=f"^({REDUCE_PATTERN})$")],
        "skip": Annotated[int, Field(ge=0, le=_LARGEST)],
    },
    records.Run: {"spec": _Spec},
}


def validated(record: Any, kind: type[_Record]) -> _Record:
    """`record` itself, so no value is converted and no unknown key lost. Raises ValueError."""
    try:
        _ADAPTERS[kind].validate_python(record, strict=True)
    except ValidationError as error:
        # Each member of a union reports an error, and the deepest is the most useful.
        found = [(_path(record, each["loc"], each["type"]), each["msg"]) for each in error.errors()]
        path, problem = max(found, key=lambda each: len(each[0]))
        raise ValueError(f"{'.'.join(path)}: {problem[0].lower()}{problem[1:]}") from None
    if kind is records.Trial and record["missing"].get("parser") == _UNRECOGNISED:
        record.setdefault("missing_codes", {}).setdefault("parser", "unrecognised_log")
    for outcome in record["hosts"].values() if kind is records.Run else ():
        if _TRIALS_FAILED.fullmatch(outcome["message"] or ""):
            outcome.setdefault("code", "trials_failed")
    return cast(_Record, record)


def _path(value: Any, location: tuple[int | str, ...], error_type: str) -> list[str]:
    """The keys in an error's location, without the names of union members that pydantic adds."""
    path = []
    for key in location:
        is_index = isinstance(value, list) and isinstance(key, int)
        if is_index or (isinstance(value, dict) and key in value):
            path.append(str(key))
            value = value[key]
    return [*path, str(location[-1])] if error_type == "missing" else path


def _for_pydantic(kind: Any) -> Any:
    """The same type, with finite numbers, and with the TypedDict that pydantic needs on 3.11."""
    origin, inner = get_origin(kind), get_args(kind)
    if kind is float:
        return Annotated[float, Field(allow_inf_nan=False)]
    if kind is int:
        return Annotated[int, Field(ge=-_LARGEST, le=_LARGEST)]
    if kind == records.Reported:
        return _for_pydantic(dict[str, Union[records.Scalar, list[Optional[float]]]])
    if origin is Literal and kind != records.TrialStatus:
        return str  # A later release may add a reason's code, or a way to read energy.
    if origin in (Union, UnionType):
        return Union[tuple(map(_for_pydantic, inner))]
    if origin in (list, dict):
        container = origin[tuple(map(_for_pydantic, inner))]
        return Annotated[container, Field(fail_fast=True)] if origin is list else container
    return _typed_dict(kind) if typing.is_typeddict(kind) else kind


def _typed_dict(kind: Any) -> Any:
    defaults, fields = dict(_DEFAULTS.get(kind, {})), {}
    hints = typing.get_type_hints(kind, localns={"NotRequired": NotRequired}, include_extras=True)
    for key, given in hints.items():
        is_marked = get_origin(given) is NotRequired
        is_required = key in kind.__required_keys__ and not is_marked
        hint = _CHECKED_AS.get(kind, {}).get(key, get_args(given)[0] if is_marked else given)
        if is_required and get_origin(hint) in (list, dict) and key != "metrics":
            defaults[key] = get_origin(hint)()
        elif is_required and NoneType in get_args(hint):
            defaults[key] = None
        field = _for_pydantic(Optional[hint] if defaults.get(key, ...) is None else hint)
        fields[key] = field if is_required else NotRequired[field]
    rebuilt = cast(Any, typing_extensions).TypedDict(kind.__name__, fields)
    return Annotated[rebuilt, BeforeValidator(partial(_prepared, kind, defaults))]


def _prepared(kind: object, defaults: dict[str, object], record: object) -> object:
    """Fills in the defaults, and checks the keys that a TypedDict cannot declare."""
    if isinstance(record, dict):
        for key, default in defaults.items():
            if record.get(key) is None:
                record[key] = default.copy() if isinstance(default, (dict, list)) else default
        if kind is records.IdlePower:
            parts = (key for key in record if key.endswith("_power_w") and key != "gpu_power_w")
            _ADAPTERS[records.Metrics].validate_python({k: record[k] for k in parts}, strict=True)
    return record


# Built on import, so that the workers which Ansible forks inherit them.
_ADAPTERS: dict[object, TypeAdapter[Any]] = {
    kind: TypeAdapter(_for_pydantic(kind))
    for kind in (records.Trial, records.Host, records.Run, records.Metrics)
}
