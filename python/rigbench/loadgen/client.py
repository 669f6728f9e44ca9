"""Makes requests, sends them and accounts for them."""

from __future__ import annotations

import asyncio
import json
import math
import time
from typing import Any

from rigbench.loadgen.connection import Connector
from rigbench.loadgen.endpoint import Endpoint
from rigbench.loadgen.job import Conversation, LoadError, LoadJob
from rigbench.loadgen.prompts import LEAST_WORDS, Prompts
from rigbench.loadgen.request import NO_CONTENT, Request
from rigbench.loadgen.tally import Tally
from rigbench.text import listed

PAUSE_AFTER_FAILURE_S = 0.1  # Or a server that refuses at once would be flooded.
_PROBE_TRIES = 10
_PROBE_OUTPUT_TOKENS = 2
_BAD_REQUEST = (400, 422)
_BUSY = (429, 502, 503)


class Client:
    def __init__(self, job: LoadJob, tally: Tally) -> None:
        self._load, self._tally = job["load"], tally
        endpoint = Endpoint(job["url"], job["api_key"])
        self._models = [self._load["model"]] if self._load["model"] else endpoint.models()
        self.model = self._models[0] if len(self._models) == 1 else None
        self._connector = Connector(endpoint, self._load["request_timeout_s"])
        self._prompts = Prompts(job["seed"], job["prompts"])
        self._fields: dict[str, Any] = {
            "model": self.model,
            "temperature": 0,
            "ignore_eos": True,  # Or replies end early, and each server does other work.
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        for name, value in self._load["body"].items():
            is_merged = isinstance(value, dict) and isinstance(self._fields.get(name), dict)
            self._fields[name] = {**self._fields[name], **value} if is_merged else value

    def next_body(self, share: float = 1) -> bytes:
        """It asks for that share of `output_tokens`."""
        return self._body(self._prompts.next(), math.ceil(share * self._load["output_tokens"]))

    async def send(self, body: bytes, due: float | None = None) -> Request:
        request = self._tally.begin(due or time.monotonic())
        await self._connector.send(request, body)
        self._tally.add(request)
        return request

    async def calibrate(self) -> Request:
        """Learn from two short requests how the server counts a prompt. Returns the second."""
        wanted = self._load["input_tokens"] or 0
        more_words = max(wanted // 4, 16)
        short = (await self._probe(LEAST_WORDS)).input_tokens
        last = await self._probe(LEAST_WORDS + more_words)
        words = wanted
        if short and last.input_tokens and last.input_tokens > short:
            per_word = (last.input_tokens - short) / more_words
            self._tally.template_tokens = max(short - per_word * LEAST_WORDS, 0)
            words = round((wanted - self._tally.template_tokens) / per_word)
        self._prompts.words = max(words, LEAST_WORDS)
        return last

    async def _probe(self, words: int) -> Request:
        output_tokens = min(_PROBE_OUTPUT_TOKENS, self._load["output_tokens"])
        deadline = time.monotonic() + self._load["request_timeout_s"]
        for _ in range(_PROBE_TRIES):
            request = await self.send(self._body(self._prompts.of_words(words), output_tokens))
            if request.error in (None, NO_CONTENT):
                return request
            if request.due >= deadline:
                break
            if request.response.status in _BUSY:
                await asyncio.sleep(PAUSE_AFTER_FAILURE_S)
            # It is no part of OpenAI's API, and some servers refuse what they do not know.
            if request.response.status in _BAD_REQUEST and "ignore_eos" not in self._load["body"]:
                self._fields = {**self._fields, "ignore_eos": None}
        raise LoadError(
            f"the server failed its first requests: {request.error}{self._fix(request)}"
        )

    def _fix(self, failed: Request) -> str:
        if failed.response.status in (401, 403):
            return "; give its key as `secrets: [OPENAI_API_KEY]`"
        if failed.response.status in _BUSY:
            return "; if it was still loading, give `ready:` a path that answers only afterwards"
        if not self.model and failed.response.status in (*_BAD_REQUEST, 404):
            offered = f", which is one of {listed(self._models)}" if self._models else ""
            return f"; it may need `model:`{offered}"
        return ""

    def _body(self, messages: Conversation, output_tokens: int) -> bytes:
        given = {name: value for name, value in self._fields.items() if value is not None}
        return json.dumps({**given, "max_tokens": output_tokens, "messages": messages}).encode()
