"""The CPU time that each type of named meter takes.

Run from the project's root: python -m benchmarks.named_meters
"""

from __future__ import annotations

import time
from pathlib import Path

from rigbench.meters.base import Machine
from rigbench.meters.sources import named
from rigbench.model.meters import NamedMeter
from tests.support.bmc import IpmiBmc
from tests.support.redfish import POWER, RedfishBmc

SECONDS = 10


def measure(label: str, entry: NamedMeter) -> None:
    """Of its own thread and its programs, since the simulators share this process."""
    [meter] = named.discover(Machine(Path("/"), [], [entry]))
    recording = meter.start()
    time.sleep(2)  # It logs in, and chooses its pace.
    recording.poll()
    before_s = recording.thread_cpu_s + recording.programs_cpu_s()
    time.sleep(SECONDS)
    watts = recording.poll()
    share = (recording.thread_cpu_s + recording.programs_cpu_s() - before_s) / SECONDS
    meter.close()
    print(f"{label:<24} {watts} W every {meter.poll_s:.2f} s, {share:.2%} of a core")


def main() -> None:
    with IpmiBmc() as ipmi, RedfishBmc() as redfish, RedfishBmc(password=None, tls=False) as plug:
        # A Dell's reply has 56 kB.
        padding = [{"Name": f"sensor {number}", "Reading": number} for number in range(1500)]
        redfish.resources[POWER] = {"PowerControl": [{"PowerConsumedWatts": 300}], "Oem": padding}
        curl = f"curl -fsS {plug.url}{POWER} | jq '.PowerControl[0].PowerConsumedWatts'"
        measure("IPMI", ipmi.entry)
        measure("Redfish", redfish.entry)
        measure("a command: echo", {"type": "command", "command": "/bin/echo 300"})
        measure("a command: curl and jq", {"type": "command", "command": curl})


if __name__ == "__main__":
    main()
