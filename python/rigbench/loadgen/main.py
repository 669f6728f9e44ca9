"""The load generator's process. Its stdin is a socket to the process that measures.

It receives a job, says when the load is steady, is told when the window opens, and answers with
a result or an error. It ends at once if the socket closes.
"""

from __future__ import annotations

import asyncio
import gc
import resource
import socket
from contextlib import closing, suppress

from rigbench.linux.subreaper import receive, send
from rigbench.loadgen.client import Client
from rigbench.loadgen.job import LoadError, LoadJob, LoadResult
from rigbench.loadgen.result import result
from rigbench.loadgen.tally import Tally
from rigbench.loadgen.traffic import Traffic


async def generate(job: LoadJob, channel: socket.socket) -> LoadResult:
    loop, task, tally = asyncio.get_running_loop(), asyncio.current_task(), Tally(job)
    assert task

    def on_message() -> None:
        try:
            receive(channel)
        except (EOFError, OSError):
            loop.remove_reader(channel)
            task.cancel()
        else:
            traffic.open_window()
            print(f"measuring for {job['load']['duration_s']:g} s", flush=True)

    with closing(tally.table):
        client = Client(job, tally)
        traffic = Traffic(job, client, tally)
        gc.freeze()  # Or each full collection would walk the prompts, and delay every stream.
        loop.add_reader(channel, on_message)
        print(f"warming up {client.model or 'the server'} at {job['url']}", flush=True)
        await traffic.run(on_steady=lambda: send(channel, ("steady", None)))
    print(f"{tally.requests} requests were due in the window, and {tally.failed} failed")
    return result(tally, client.model)


def main() -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with socket.socket(fileno=0) as channel, suppress(asyncio.CancelledError, EOFError):
        try:
            send(channel, ("result", asyncio.run(generate(receive(channel)[0], channel))))
        except LoadError as error:
            send(channel, ("error", str(error)))
