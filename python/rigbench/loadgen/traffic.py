"""When requests are due: in a closed loop or by Poisson arrivals, around one window."""

from __future__ import annotations

import asyncio
import math
import random
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from rigbench.loadgen.client import PAUSE_AFTER_FAILURE_S, Client
from rigbench.loadgen.job import LoadJob
from rigbench.loadgen.tally import Tally

_TICK_S = 0.02


class Traffic:
    """The load goes on until the window's last request is over, so that all meet the same load."""

    def __init__(self, job: LoadJob, client: Client, tally: Tally) -> None:
        self._load, self._client, self._tally = job["load"], client, tally
        self._seed, self._random = job["seed"], random.Random()
        self._warmups = max(job["warmup"], 1)
        self._opened = asyncio.Event()
        self._woke = 0.0
        self._tasks: set[asyncio.Task[object]] = set()
        self._ended = asyncio.get_running_loop().create_future()

    async def run(self, on_steady: Callable[[], None]) -> None:
        """`on_steady` must lead to a call of `open_window`."""
        self._on_steady = on_steady
        probe = await self._client.calibrate()
        if rate := self._load["rate"]:
            self._spawn(self._warm_up())
            self._spawn(self._arrive(rate, time.monotonic(), self._opened.is_set))
        users = self._cold_users = self._load["concurrency"] or 0
        for place in range(users):
            self._spawn(self._user(place / users * probe.ttft_s, (place + 1) / users))
        await self._ended

    def open_window(self) -> None:
        self._tally.open_window()
        self._opened.set()
        self._spawn(self._time_the_loop())
        if rate := self._load["rate"]:
            self._spawn(self._arrive_in_window(rate))

    def _is_over(self) -> bool:
        return time.monotonic() >= self._tally.window.end and not self._tally.open_counted

    async def _user(self, delay_s: float, share: float) -> None:
        """Equal lengths would keep the users in step, so their first replies differ."""
        await asyncio.sleep(delay_s)
        done = 0
        while not self._is_over():
            request = await self._client.send(self._client.next_body(1 if done else share))
            done += 1
            if done == self._warmups:
                self._cold_users -= 1
                if not self._cold_users:
                    self._on_steady()
                    await self._opened.wait()  # So that even a short window has a request.
            if request.error:
                await asyncio.sleep(PAUSE_AFTER_FAILURE_S)

    async def _warm_up(self) -> None:
        """The first request meets an empty server, so the load is steady after one more."""
        for _ in range(self._warmups + 1):
            await self._client.send(self._client.next_body())
        self._on_steady()

    async def _arrive_in_window(self, rate: float) -> None:
        window, seconds = self._tally.window, self._load["duration_s"]
        for offset in arrivals(round(rate * seconds), random.Random(self._seed)):
            body, due = self._client.next_body(), window.begin + offset * seconds
            while due > self._woke:
                await self._sleep(due - time.monotonic())
            self._spawn(self._client.send(body, due))
        await asyncio.sleep(0)  # The last ones begin, which `_is_over` must see.
        # A backlog that went on growing would take ever longer to clear.
        await self._arrive(rate, window.end, self._is_over, self._tally.most_open)

    async def _arrive(
        self, rate: float, due: float, is_done: Callable[[], bool], most_open: float = math.inf
    ) -> None:
        """Before and after the window."""
        due += self._random.expovariate(rate)
        while not is_done():
            if due > self._woke:
                await self._sleep(min(due - time.monotonic(), _TICK_S))
                continue
            if self._tally.open < most_open:
                self._spawn(self._client.send(self._client.next_body(), due))
            due += self._random.expovariate(rate)

    async def _sleep(self, seconds: float) -> None:
        """All that is due on waking goes at once: a busy loop turns too seldom for one a turn."""
        await asyncio.sleep(seconds)
        self._woke = time.monotonic()

    async def _time_the_loop(self) -> None:
        """A timer is late by as much as a chunk that came at its moment would be read late."""
        window = self._tally.window
        due = window.begin
        while (due := due + _TICK_S) < window.end:
            if (left_s := due - time.monotonic()) > 0:
                await asyncio.sleep(left_s)
            self._tally.lags.add(time.monotonic() - due)
        await asyncio.sleep(window.end - time.monotonic())
        self._tally.close_window()

    def _spawn(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_done)

    def _on_done(self, task: asyncio.Task[object]) -> None:
        self._tasks.remove(task)
        error = None if task.cancelled() else task.exception()
        if self._ended.done():
            return
        if error:
            self._ended.set_exception(error)
        elif not self._tasks:
            self._ended.set_result(None)


def arrivals(count: int, generator: random.Random) -> Iterator[float]:
    """A Poisson process on [0, 1) that has exactly so many, which keeps trials at one rate.

    Those are sorted uniform numbers, and each is the least of the ones that are left.
    """
    left = 1.0
    for remaining in range(count, 0, -1):
        left *= (1 - generator.random()) ** (1 / remaining)
        yield 1 - left
