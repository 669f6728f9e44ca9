"""Refuses to resume a run whose spec, files or host variables have changed."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from rigbench.errors import InputError

_MOST_NAMED = 8
_LONGEST_SHOWN = 120


def refuse_changes(run: str, spec: str, what: str, changes: Iterable[str]) -> None:
    found = list(dict.fromkeys(changes))
    if not found:
        return
    lines = found[:_MOST_NAMED]
    if len(found) > _MOST_NAMED:
        lines.append(f"and {len(found) - _MOST_NAMED} more")
    raise InputError(
        f"cannot resume {run}, because {what} changed:\n"
        + "".join(f"  {line}\n" for line in lines)
        + "Add --amend (in a playbook, rigbench_amend=true) to keep the finished cases and run "
        f"what the change affects, or start a new run of {spec}."
    )


def differences(then: Any, now: Any) -> Iterator[str]:
    """A change that many cases share is named once, at the first of them."""
    places: dict[tuple[str, str], list[str]] = {}
    for place, change in _differences("", then, now):
        places.setdefault((place.rpartition(".")[2], change), []).append(place)
    for (_, change), (first, *others) in places.items():
        more = f" (and {len(others)} more like it)" if others else ""
        yield f"{first}: {change}{more}"


def _differences(place: str, then: Any, now: Any) -> Iterator[tuple[str, str]]:
    if isinstance(then, dict) and isinstance(now, dict):
        if "digest" in then and "digest" in now:  # An upload: it may move, but not change.
            if then["digest"] != now["digest"]:
                yield place, f"the content of {now.get('source') or now['git']}"
            return
        for key in dict.fromkeys([*then, *now]):
            inner = f"{place}.{key}" if place else key
            yield from _differences(inner, then.get(key), now.get(key))  # A new key is null.
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, (old, new) in enumerate(zip(then, now)):
            name = (old.get("case") or old.get("name")) if isinstance(old, dict) else None
            yield from _differences(f"{place}[{name or index}]", old, new)
    elif then != now:
        yield place, _was_and_is(then, now)


def _was_and_is(*values: Any) -> str:
    """A long value is shown from just before the first difference."""
    texts = ["not set" if each is None else json.dumps(each, ensure_ascii=False) for each in values]
    start = 0
    if max(map(len, texts)) > _LONGEST_SHOWN:
        shared = next((at for at, (a, b) in enumerate(zip(*texts)) if a != b), min(map(len, texts)))
        start = max(shared - _LONGEST_SHOWN // 3, 0)
    end = start + _LONGEST_SHOWN
    then, now = (
        "..." * (start > 0) + text[start:end] + "..." * (len(text) > end) for text in texts
    )
    return f"was {then}, is now {now}"
