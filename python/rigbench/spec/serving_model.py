"""The keys under `server` and `load`."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, cast
from urllib.parse import urlsplit

from rigbench.loadgen.prompt_file import read_prompts
from rigbench.model import plan
from rigbench.spec import fields, local_files, units
from rigbench.spec.fields import Inner, Keys, Record, Schema, Value, key, quantity, whole
from rigbench.spec.nodes import ListNode, MapNode, Node, is_null, mismatch, quote
from rigbench.spec.parameters import as_number
from rigbench.spec.scope import Scope

_MOST_USERS, _MOST_RATE, _MOST_TOKENS = 10_000, 10_000, 10_000_000
_SHORTEST_WINDOW_S = 0.1
_START_TIMEOUT_S = 600.0
_INPUT_TOKENS = 512
_SET_BY_US = {
    "messages": "give `prompts:`",
    "model": "give `model:`",
    "max_tokens": "give `output_tokens:`",
    "max_completion_tokens": "give `output_tokens:`",
    "stream": "replies are always streamed",
    "n": "each request asks for one reply",
}


def _url(text: str) -> str:
    url = text if "://" in text else f"http://{text}"
    if "@" in url:
        raise ValueError("a URL must not hold a login; give a key as `secrets: [OPENAI_API_KEY]`")
    try:
        parts = urlsplit(url)
        is_plain = parts.hostname and parts.port != 0 and not re.search(r"[^!-~]|[?#$]", url)
    except ValueError:
        is_plain = False
    if not is_plain or parts.scheme not in ("http", "https"):
        raise ValueError(f"expected an address such as http://127.0.0.1:8000, not {quote(text)}")
    return parts.geturl().rstrip("/")


def _path(text: str) -> str:
    return "/" + units.matching(r"(?!.*://)\S+", "a path such as /health")(text).removeprefix("/")


_Time = Annotated[float, quantity(units.positive_seconds)]


class ServerKeys(Keys):
    command: fields.CommandLine | None = key("Starts it, to listen on $RIGBENCH_PORT.")
    url: Annotated[str | None, Value(_url)] = key("The address of one that already runs.")
    port: Annotated[int | None, whole(1, 65535)] = key("Its port. Default: a free one.")
    ready: Annotated[str, Value(_path)] = key(
        "The path that answers 200 once it can serve.", "/health"
    )
    start_timeout: _Time | None = key("The longest wait for that. Default: 10m; none with url.")

    def check(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command:` to start it, or `url:` if it already runs")
        if self.url and self.port:
            raise ValueError("`port:` goes with `command:`; put it in the URL")

    def planned(self) -> plan.Server:
        wait_s = self.start_timeout or (0.0 if self.url else _START_TIMEOUT_S)
        return {"url": self.url, "port": self.port, "ready": self.ready, "start_timeout_s": wait_s}


class SloKeys(Keys):
    ttft: _Time | None = key("The longest time to the first token.")
    tpot: _Time | None = key("The longest mean time for each further token.")
    latency: _Time | None = key("The longest time to the last token.")


class _Body(Value):
    """JSON, in which a value without quotes is a number, true, false or null if it can be."""

    def read(self, node: Node, inner: Inner, scope: Scope) -> Any:
        if not isinstance(node, MapNode):
            raise mismatch("expected a map such as {temperature: 0.7}", node)
        for name in node.entries.keys() & _SET_BY_US:
            raise node.place_of(name).error(f"`{name}:` cannot be set here; {_SET_BY_US[name]}")
        return self._data(node, scope)

    def inner_schemas(self, schema: Schema) -> list[Schema]:
        return [{"type": "object"}]

    def _data(self, node: Node, scope: Scope) -> Any:
        node = scope.expand(node)
        if isinstance(node, MapNode):
            return {name: self._data(value, scope) for name, value in node.entries.items()}
        if isinstance(node, ListNode):
            return [self._data(item, scope) for item in node.items]
        if node.quoted or is_null(node):
            return node.text if node.quoted else None
        if (number := as_number(node.text)) is not None:
            return number
        return {"true": True, "false": False}.get(node.text.lower(), node.text)


def _rate(text: str) -> float:
    if not 0 < (rate := units.number(re.sub(r"\s*/\s*s$", "", text))) <= _MOST_RATE:
        raise ValueError(f"expected requests a second, above 0 and up to {_MOST_RATE}")
    return float(rate)


def _prompts(text: str, folder: Path) -> plan.Upload:
    upload = local_files.upload(text, folder)
    if os.path.isdir(upload["source"]):
        raise ValueError(f"{quote(text)} is a folder; name a .jsonl or .txt file")
    _check_prompts(upload["source"], os.stat(upload["source"]).st_mtime_ns)
    return upload


@lru_cache  # Each case reads the key again.
def _check_prompts(path: str, _version: int) -> None:
    read_prompts(Path(path))


_Tokens = Annotated[int, whole(1, _MOST_TOKENS)]


class LoadKeys(Keys):
    concurrency: Annotated[int | None, whole(1, _MOST_USERS)] = key(
        "Users, each of whom sends again when its reply ends."
    )
    rate: Annotated[float | None, quantity(_rate)] = key("Requests a second, at random times.")
    input_tokens: _Tokens | None = key(f"The length of a prompt. Default: {_INPUT_TOKENS}.")
    prompts: Annotated[plan.Upload | None, Value(_prompts, local=True)] = key(
        "A file of prompts, in place of random words."
    )
    output_tokens: _Tokens = key("The length of a reply.", 128)
    duration: _Time = key("The length of the measured window.", 60.0, planned_as="duration_s")
    slo: Annotated[SloKeys, Record()] = key("The limits that a good request meets.", SloKeys.of)
    model: fields.AnyText | None = key("The model's name. Default: the one that the server lists.")
    body: Annotated[dict[str, Any], _Body()] = key("Further fields for each request.", {})
    request_timeout: _Time = key(
        "A request fails if no token comes for so long.", 600.0, planned_as="request_timeout_s"
    )

    def check(self) -> None:
        if bool(self.concurrency) == bool(self.rate):
            raise ValueError("give either `concurrency:` or `rate:`")
        if self.prompts and self.input_tokens:
            raise ValueError("the prompts have their own lengths; remove `input_tokens:`")
        if self.duration < _SHORTEST_WINDOW_S:
            raise ValueError(f"`duration:` must be {_SHORTEST_WINDOW_S:g}s or more")
        if self.rate and self.rate * self.duration < 1:
            raise ValueError(f"at this rate, `duration:` must be {1 / self.rate:.3g}s or more")

    def planned(self) -> plan.PlannedLoad:
        load = self.model_dump(by_alias=True, exclude={"slo"})
        load["slo"] = self.slo.model_dump(exclude_none=True)
        if self.prompts:
            load["prompts"] = self.prompts["name"]
        else:
            load["input_tokens"] = self.input_tokens or _INPUT_TOKENS
        return cast(plan.PlannedLoad, load)


Server = Annotated[ServerKeys, Record()]
Load = Annotated[LoadKeys, Record()]
