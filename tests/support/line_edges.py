"""A workload that notes when it wrote each line at which a phase begins or ends."""

import json

PHASES = {"train": {"begin": "^begin", "end": "^end"}}
# The probe's stamped line ties the workload's clock to the trial's.
_SOURCE = """
import json, os, sys, time
how, moments = {how!r}, [time.monotonic()]
with open(os.environ["RIGBENCH_EVENTS"], "w") as events:
    events.write("@%r\\tbegin\\tclock\\n@%r\\tend\\tclock\\n" % (moments[0], moments[0] + 1e-6))

def say(word):
    moments.append(time.monotonic())
    if how == "bar":
        sys.stderr.write("\\r\\x1b[32m" + word + "\\x1b[0m 50%|###")
    else:
        print(word)

def work():
    until = time.monotonic() + {seconds}
    while time.monotonic() < until:
        time.sleep(0.0001 if how == "chatty" else {seconds})
        if how == "chatty":
            print("noise")

for _ in range(300 * (how == "chatty")):
    print("noise")
    time.sleep(0.0001)
for _ in range({runs}):
    work()
    say("begin")
    work()
    say("end")
with open(os.path.join(os.environ["RIGBENCH_OUT"], "moments"), "w") as file:
    json.dump(moments, file)
"""


def marking(how, runs, seconds):
    """`how` is print, bar (on stderr, with no newline) or chatty (amid a stream of lines)."""
    return _SOURCE.format(how=how, runs=runs, seconds=seconds)


def edge_errors_s(trial, out):
    """By how much each edge followed its line."""
    first, *written = json.loads((out / "moments").read_text())
    clock, *runs = trial["phases"]
    edges = [run["start_s"] + at for run in runs for at in (0, run["metrics"]["wall_s"])]
    assert len(edges) == len(written), trial["flag_details"]
    return [edge - clock["start_s"] - (moment - first) for edge, moment in zip(edges, written)]
