"""What orchestration costs, beside a plain playbook with one pipelined task for each trial.

The hosts are loopback addresses of one private sshd, so they share this machine's cores with the
controller. Run from the project's root: python -m benchmarks.fleet
"""

from __future__ import annotations

import json
import shutil
import statistics
import sys
import time

import psutil

from tests.support.lab import ROOT, Lab, open_lab

TRUE = {"name": "true", "command": ["true"]}
Row = tuple[str, str, str, str, bool]  # What, ours, the peer's, the target, whether it is met.


def build(lab: Lab, hosts: int) -> None:
    for number in range(hosts):
        lab.add_host(f"host{number:03}")
    lab.env["ANSIBLE_CONFIG"] = str(ROOT / "ansible.cfg")  # Both sides get the same forks.
    lab.spec(TRUE)
    lab.playbook()  # Ships the bundle and opens the connections.


def timed(work, times: int = 1) -> float:
    seconds = []
    for _ in range(times):
        began = time.monotonic()
        work()
        seconds.append(time.monotonic() - began)
    return statistics.median(seconds)


def ours(lab: Lab, trials: int, times: int = 1) -> float:
    seconds = timed(lambda: lab.playbook("-e", f"repetitions={trials}"), times)
    assert len(lab.trials()) == trials * len(lab.hosts)
    return seconds


def plain(lab: Lab, tasks: int, times: int = 1) -> float:
    play = {"hosts": "all", "gather_facts": False, "vars": {"ansible_pipelining": True}}
    lab.write("plain.yml", json.dumps([{**play, "tasks": [{"command": "true"}] * tasks}]))
    command = [lab.bin / "ansible-playbook", "-i", "lab.yml", "plain.yml"]
    return timed(lambda: lab.run(command), times)


def one_host() -> list[Row]:
    with open_lab() as lab:
        build(lab, 1)
        our_first, plain_first = ours(lab, 1, 5), plain(lab, 1, 5)
        our_next = (ours(lab, 501, 3) - our_first) / 500
        plain_next = (plain(lab, 26, 3) - plain_first) / 25
    return [
        (
            "Each further trial",
            f"{our_next * 1000:.1f} ms",
            f"{plain_next * 1000:.0f} ms",
            f"1/{plain_next / our_next:.0f}; at most 1/25",
            our_next * 25 <= plain_next,
        ),
        (
            "A warm run of one trial, report included",
            f"{our_first:.2f} s",
            f"{plain_first:.2f} s",
            f"{our_first / plain_first:.1f} times; at most 4",
            our_first <= 4 * plain_first,
        ),
    ]


def sixteen_hosts() -> list[Row]:
    with open_lab() as lab:
        build(lab, 16)
        our_s, plain_s = ours(lab, 50, 3), plain(lab, 50)
    ratio = f"{plain_s / our_s:.1f} times sooner; at least 8"
    return [
        ("16 hosts × 50 trials", f"{our_s:.1f} s", f"{plain_s:.0f} s", ratio, our_s * 8 <= plain_s)
    ]


def waiting() -> list[Row]:
    """All that is ours on a local controller except the agent, during one long trial."""
    with open_lab() as lab:
        lab.spec({"name": "long", "command": f"touch {lab.marks}/began; sleep 25"})
        run = lab.start(lab.rigbench_command("run", "spec.yml"))
        lab.wait_for_mark("began")
        [agent] = lab.agents()
        measuring = {agent, *agent.children(recursive=True)}
        root = psutil.Process(run.pid)
        processes = {root, *root.children(recursive=True)} - measuring
        time.sleep(1)
        before = sum(sum(process.cpu_times()[:2]) for process in processes)
        time.sleep(20)
        share = (sum(sum(process.cpu_times()[:2]) for process in processes) - before) / 20
        lab.finish(run)
    return [
        ("A waiting local controller", f"{share:.2%} of a core", "", "under 1.5%", share < 0.015)
    ]


def watched(lab: Lab, trials: int) -> tuple[float, float, int]:
    """Seconds, the controller's peak memory in MiB, and trials that a module disturbed."""
    shutil.rmtree(lab.cwd / "results")
    began, peak = time.monotonic(), 0
    run = lab.start(lab.playbook_command("-e", f"repetitions={trials}"))
    while run.poll() is None:
        try:
            root = psutil.Process(run.pid)
            peak = max(peak, sum(p.memory_full_info().pss for p in [root, *root.children()]))
        except psutil.Error:
            continue
        time.sleep(1)
    seconds = time.monotonic() - began
    lab.finish(run)
    found = lab.trials()
    assert len(found) == trials * len(lab.hosts)
    return seconds, peak / 2**20, sum("controller_contact" in trial["flags"] for trial in found)


def hundred_hosts() -> list[Row]:
    with open_lab() as lab:
        build(lab, 100)
        small, large = watched(lab, 10), watched(lab, 100)
    return [
        (
            "100 hosts, 1,000 and 10,000 trials",
            f"{small[0]:.0f} s and {large[0]:.0f} s",
            "",
            f"{large[0] / small[0]:.1f} times; at most 10",
            large[0] <= 10 * small[0],
        ),
        (
            "Their controller's peak memory",
            f"{small[1]:,.0f} and {large[1]:,.0f} MiB",
            "",
            f"{large[1] / small[1]:.1f} times; at most 10",
            large[1] <= 10 * small[1],
        ),
        (
            "Their trials in which a module ran",
            str(small[2] + large[2]),
            "",
            "none",
            not small[2] + large[2],
        ),
    ]


def main() -> int:
    parts = {part.__name__: part for part in (one_host, waiting, sixteen_hosts, hundred_hosts)}
    print("| What | rigbench | Plain playbook | Ratio and target | Met |\n|---|---|---|---|---|")
    missed = False
    for name in sys.argv[1:] or parts:
        for *cells, met in parts[name]():
            print(f"| {' | '.join(cells)} | {'yes' if met else 'NO'} |", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
