"""`measure` and `benchmark` with every kind of callable, in threads and in tasks."""

import asyncio
import functools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rigbench import benchmark, measure, metric
from rigbench.api import Gauge
from rigbench.errors import InputError

WORK_S = 0.1


async def coroutine(value=7):
    await asyncio.sleep(WORK_S)
    return value


def generator():
    for _ in range(2):
        time.sleep(WORK_S / 2)
        yield 7


async def async_generator():
    for _ in range(2):
        await asyncio.sleep(WORK_S / 2)
        yield 7


class AsyncCall:
    async def __call__(self):
        return await coroutine()


async def drained(items):
    return [item async for item in items][-1]


LAZY = [
    (coroutine, asyncio.run),
    (functools.partial(coroutine, 7), asyncio.run),
    (AsyncCall(), asyncio.run),
    (AsyncCall().__call__, asyncio.run),
    (lambda: coroutine(), asyncio.run),  # noqa: PLW0108
    (generator, max),
    (lambda: (item for item in generator()), max),
    (async_generator, lambda items: asyncio.run(drained(items))),
]


@pytest.mark.parametrize(("function", "finish"), LAZY)
def test_measure_covers_the_work_of_a_coroutine_or_generator(function, finish):
    results = []
    assert finish(measure(writers=results.append)(function)()) == 7
    (result,) = results
    assert result.record["status"] == "ok" and result.metrics["wall_s"] >= WORK_S * 0.95


@pytest.mark.parametrize("function", [function for function, _ in LAZY])
def test_benchmark_gives_no_figure_for_work_that_is_yet_to_run(function):
    with pytest.raises(InputError, match="does none of its work"):
        benchmark(function)()
    assert not list(Path().iterdir())


def test_a_generator_that_is_closed_early_has_not_failed():
    results = []
    items = measure(writers=results.append)(generator)()
    next(items)
    items.close()
    assert [each.record["status"] for each in results] == ["ok"]


def test_measure_without_brackets_is_named():
    with pytest.raises(InputError, match=r"write @measure\(\)"):
        measure(generator)


def figures(results):
    return sorted(
        (each.reported["samples"], "overlapping_blocks" in each.record["flags"]) for each in results
    )


def test_overlapping_tasks_keep_their_own_reports_and_are_flagged():
    results = []

    @measure(writers=results.append, monitors=Gauge("fan_rpm", lambda: 5), interval=0.01)
    async def request(count):
        await asyncio.sleep(WORK_S)
        metric("samples", count)

    async def main():
        async with measure(writers=results.append):
            await asyncio.gather(request(1), request(10))
            await request(100)

    asyncio.run(main())
    assert figures(results) == [(1, True), (10, True), (100, False), (111, False)]
    assert [each.metrics["fan_rpm"] for each in results[:3]] == pytest.approx([5] * 3)


def test_overlapping_threads_keep_their_own_reports_and_are_flagged():
    results, both = [], threading.Barrier(2)

    @measure(writers=results.append)
    def request(count):
        both.wait()
        metric("samples", count)
        both.wait()

    with measure(writers=results.append), ThreadPoolExecutor(2) as pool:
        list(pool.map(request, [1, 10]))
        pool.submit(metric, "samples", 100).result()
    assert figures(results) == [(1, True), (10, True), (111, False)]


def test_benchmark_takes_methods_from_threads_and_an_event_loop():
    quiet = benchmark(writers=[])

    class Model:
        size = 2

        @quiet
        def plain(self, factor):
            return self.size * factor

        @quiet
        @classmethod
        def of_class(cls, factor):
            return cls.size * factor

        @quiet
        @staticmethod
        def static(factor):
            return factor

    async def main():
        others = (asyncio.to_thread(each, 5) for each in (Model().of_class, Model().static))
        return [Model().plain(3), *await asyncio.gather(*others)]

    assert asyncio.run(main()) == [6, 10, 5]
