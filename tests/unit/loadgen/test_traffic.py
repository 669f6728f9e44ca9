"""When requests are sent."""

import asyncio
import time

from rigbench.loadgen.tally import Tally
from rigbench.loadgen.traffic import Traffic


class InstantClient:
    """Notes in which turn of the event loop each request is sent."""

    def __init__(self, tally):
        self.tally, self.turn, self.turns = tally, 0, []

    async def calibrate(self):
        self.count_turns()

    def count_turns(self):
        self.turn += 1
        time.sleep(0.01)
        asyncio.get_running_loop().call_soon(self.count_turns)

    def next_body(self):
        return b""

    async def send(self, body, due=0):
        if self.tally.window.holds(due):
            self.turns.append(self.turn)


def test_a_slowly_turning_loop_keeps_up_with_the_rate(tmp_path):
    load = {"rate": 1000, "concurrency": None, "duration_s": 0.1}
    job = {"load": load, "secrets": [], "table": str(tmp_path / "t"), "seed": "1", "warmup": 1}
    client = InstantClient(tally := Tally(job))

    async def run():
        traffic = Traffic(job, client, tally)
        await traffic.run(on_steady=traffic.open_window)

    asyncio.run(run())
    tally.table.close()
    assert len(client.turns) == 100 and client.turns[-1] - client.turns[0] < 20
