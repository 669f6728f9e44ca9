"""Checks that a stored record has the shape its readers rely on, and fills in what it may omit."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from copy import copy
from typing import Any, get_args

from rigbench.model.records import TrialStatus
from rigbench.store.reductions import REDUCE_PATTERN

_LARGEST = sys.float_info.max  # NaN fails the comparison with it too.

Check = Callable[[Any], Any]


class ShapeError(ValueError):
    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.place: list[str] = []

    def __str__(self) -> str:
        return f"{'.'.join(self.place) or 'the file'} {self.problem}"


def _of(what: str, *types: type) -> Check:
    def check(value: Any) -> Any:
        kind = type(value)
        if kind not in types or (kind in (int, float) and not abs(value) <= _LARGEST):
            raise ShapeError(f"is not {what}")
        return value

    return check


def _optional(check: Check) -> Check:
    return lambda value: None if value is None else check(value)


def _inside(key: object, check: Check, value: Any) -> Any:
    try:
        return check(value)
    except ShapeError as error:
        error.place.insert(0, str(key))
        raise


def _mapping(check: Check) -> Check:
    return lambda value: {key: _inside(key, check, item) for key, item in _object(value).items()}


def _list(check: Check) -> Check:
    return lambda value: [_inside(at, check, item) for at, item in enumerate(_array(value))]


def _record(**fields: Check | tuple[Check, Any]) -> Check:
    """A field is a check, or a check and its default. Unknown keys are kept as they are."""

    def check(value: Any) -> Any:
        _object(value)
        for key, field in fields.items():
            if isinstance(field, tuple):
                given = value.get(key)
                given = copy(field[1]) if given is None else given
                value[key] = None if given is None else _inside(key, field[0], given)
            else:
                value[key] = _inside(key, field, value.get(key))
        return value

    return check


def _status(value: Any) -> Any:
    if value not in get_args(TrialStatus):
        raise ShapeError("is not a known status")
    return value


def _reduce(value: Any) -> Any:
    if not re.fullmatch(REDUCE_PATTERN, _text(value)):
        raise ShapeError("is not a known reduction")
    return value


def _skip(value: Any) -> Any:
    if _count(value) < 0:
        raise ShapeError("is negative")
    return value


def _reported_value(value: Any) -> Any:
    if isinstance(value, list):
        return _numbers(value)
    return value if value is None or isinstance(value, (str, bool)) else _number(value)


_object = _of("an object", dict)
_array = _of("a list", list)
_text = _of("text", str)
_count = _of("a whole number", int)
_number = _of("a finite number", int, float)
_reading = _of("a finite number or null", int, float, type(None))
_numbers = _list(_reading)
_anything = _mapping(lambda value: value)
_texts = _mapping(_text)
_params = _mapping(_of("a single value", str, int, float, bool, type(None)))
_metrics = _mapping(_reading)
_reported = _mapping(_reported_value)
_parts = _list(_text)

_profile = _record(
    functions=_list(
        _record(name=_text, location=_text, calls=_count, own_s=_number, total_s=_number)
    ),
    calls=_list(_record(caller=_count, callee=_count, calls=_count, total_s=_number)),
)

check_trial = _record(
    id=_text,
    case=_text,
    host=_text,
    workload=_text,
    task=_text,
    params=(_params, {}),
    repetition=_count,
    attempt=(_count, 1),
    started=(_text, ""),
    status=_status,
    exit_code=(_count, None),
    error=(_text, None),
    metrics=_metrics,
    energy_parts=(_parts, []),
    missing=(_texts, {}),
    reported=(_reported, {}),
    phases=(
        _list(
            _record(
                name=_text,
                start_s=_number,
                metrics=_metrics,
                missing=(_texts, {}),
                reported=(_reported, {}),
            )
        ),
        [],
    ),
    devices=(_list(_record(kind=_text, id=_text, metrics=(_metrics, {}))), []),
    flags=(_list(_text), []),
    flag_details=(_texts, {}),
    tuning=(_anything, {}),
    work_phase=(_text, None),
    reductions=(_mapping(_record(reduce=_reduce, skip=_skip)), {}),
    cut_series=(_list(_text), None),
    idle=(
        _record(
            power_w=(_number, None),
            standard_error_w=(_number, None),
            readings=_count,
            missing=(_texts, {}),
        ),
        None,
    ),
    image=(_mapping(_optional(_text)), {}),
    profile=(_profile, {"functions": [], "calls": []}),
)

check_host = _record(
    host=_text,
    hardware=_record(memory_bytes=(_number, None), gpus=(_list(_object), [])),
    software=(_anything, {}),
    settings=(_anything, {}),
    energy_parts=(_parts, []),
    missing=(_texts, {}),
    earlier=(_list(_object), []),
    packages=(_mapping(_anything), {}),
    idle=(
        _record(
            cpu_power_w=(_number, None), dram_power_w=(_number, None), gpu_power_w=(_metrics, {})
        ),
        None,
    ),
)

_electricity = _record(carbon_g_per_kwh=(_number, None), price_per_kwh=(_number, None))


def _spec(value: Any) -> Any:
    """Checks the little that a report computes with, and leaves the spec as it was written."""
    spec = _anything(value)
    _inside("electricity", _electricity, _anything(spec.get("electricity") or {}))
    return spec


check_run = _record(
    id=(_text, ""),
    experiment=_text,
    started=(_text, ""),
    finished=(_text, None),
    seed=(_count, None),
    spec_file=(_text, ""),
    spec=(_spec, {}),
    options=(_anything, {}),
    files=(_texts, {}),
    cases=(
        _list(
            _record(
                case=_text,
                workload=_text,
                task=_text,
                params=(_params, {}),
                metrics=(_mapping(_record(unit=(_text, None), better=(_text, None))), {}),
            )
        ),
        [],
    ),
    versions=(_anything, {}),
    hosts=(_mapping(_record(status=_text, message=(_text, None))), {}),
)
