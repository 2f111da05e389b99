#!/usr/bin/env python3
"""Plants one fault at a time in a copy of the simulator, the checker, the bounds or the event pruning.

The tests must fail on each. Name faults by number to try only those. The checkout is not touched.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RULES = ["tests/models"]
BOUNDS = ["tests/heuristics/bounds/test_bounds.py", "tests/heuristics/bounds/test_energetic.py"]
MAPPING = ["tests/heuristics/mapping/test_mapping_bounds.py"]
EVENTS = [
    f"tests/heuristics/{name}.py"
    for name in ("structure/test_event_pruning", "structure/test_event_ids", "streams/test_fixed_order")
]

# By file: the tests that must notice, and each fault as (what it is, the sound text, the faulty text).
FAULTS = {
    ("models/simulator.py", *RULES): [
        ("an op pays for one wait at most", "wait_cost[wait] += hardware", "wait_cost[wait] = hardware"),
        ("latency within a stream too", "cleared if stream_of[task] == stream_of[later] else ", ""),
        ("the first stream costs too", "(max(used, default=1) - 1)", "max(used, default=1)"),
        ("overhead for all devices' streams", "(max(used, default=1) - 1)", "(max(1, sum(used)) - 1)"),
        ("an exact fit is refused", "if wanted > free[pool]:", "if wanted >= free[pool] > 1 or wanted > free[pool]:"),
        ("ties go by op, not by stream", "(now, stream_of[task], task)", "(now, task, task)"),
        ("a blocked op blocks the queue", "demand):\n                continue", "demand):\n                break"),
        ("cores go before the instant settles", " and (not agenda or agenda[0][0] > now)", ""),
    ],
    ("models/execution.py", *RULES): [
        ("transfers never take turns", "if link.exclusive and ends in last_on_link:", "if False:"),
        ("a fused send costs its largest payload", "sum(payloads.values())", "max(payloads.values())"),
        ("a stream may run an edge backwards", " and step[source] < step[target]", ""),
        ("any earlier op orders an edge", "-1) < step[source]:", "-1) < 0:"),
    ],
    ("models/placement.py", *RULES): [
        ("a limit may not be reached", "and used > limit:", "and used >= limit:"),
        ("two labels may share a stream", ".stream) != op.stream:", ".stream) is None:"),
    ],
    ("models/capacity.py", *RULES): [
        ("strict looks at each stream's lightest op", "if sum(max((weight.get", "if sum(min((weight.get"),
    ],
    ("models/fixed_order.py", *RULES): [
        ("the first producer records", "{(max(sources, key", "{(min(sources, key"),
    ],
    ("models/throughput.py", *RULES): [
        ("a sender pays for each receiver", "max(cost_ns, staged.get(", "int.__add__(cost_ns, staged.get("),
    ],
    ("heuristics/bounds/plain.py", *BOUNDS): [
        ("a pool's work ignores smaller modes", "if (duration_ns - gap_ns) * demand[pool] < least:", "if False:"),
        ("every join pays a hand-over", "min(best, ends[0][0] + hand_over)", "ends[0][0] + hand_over"),
        ("fewer streams are not considered", "best = min(best, self.on_exactly(streams))", "pass"),
        ("unlabelled ops count as one stream", "    del labelled[NO_LABEL]\n", ""),
    ],
    ("heuristics/bounds/energetic/fork_join.py", *BOUNDS): [
        ("the fork's own stream begins late", "hand_over * (stream != fork)", "hand_over"),
    ],
    ("heuristics/mapping/bounds.py", *MAPPING): [
        ("work goes to the slowest devices", "problem.device_ids), reverse=True)", "problem.device_ids))"),
        ("the longest path bounds a period", ' if request.objective == "latency")', ")"),
    ],
    ("heuristics/structure/events.py", *EVENTS): [
        ("no order is known through a third stream", "if owed[known] and at > clock.get(known, -1)}", "if False}"),
        ("the earliest producer is tried first", "position.__getitem__, reverse=True)", "position.__getitem__)"),
        (
            "a wait covers the recorder's next op",
            "clock[stream[other]] = position[other]",
            "clock[stream[other]] = position[other] + 1",
        ),
        ("every consumer waits", " and (other, own) not in served]", "]"),
    ],
}


def tests_pass(folder: Path, tests: list[str]) -> bool:
    """Any status but pass or fail means that the tests did not run."""
    command = [sys.executable, "-m", "pytest", "-x", "-q", "-p", "no:cacheprovider", *tests]
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    ran = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=900)
    if ran.returncode not in (0, 1):
        sys.exit(ran.stdout + ran.stderr)
    return not ran.returncode


def main(chosen: set[int]) -> int:
    faults = [(file, tests, *fault) for (file, *tests), own in FAULTS.items() for fault in own]
    faults = [(number, *fault) for number, fault in enumerate(faults, 1) if number in chosen or not chosen]
    survivors = 0
    with tempfile.TemporaryDirectory() as name:
        package, uncached = Path(name, "streamplan"), shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "engine", package, ignore=uncached)
        for folder in ("models", "heuristics", "solvers"):
            shutil.copytree(ROOT / folder, package / folder, ignore=uncached)
        if not tests_pass(Path(name), sorted({test for fault in faults for test in fault[2]})):
            sys.exit("the tests fail with no fault planted")
        for number, file, tests, what, sound, faulty in faults:
            text = (package / file).read_text(encoding="utf-8")
            if text.count(sound) != 1:
                sys.exit(f"fault {number}: {file} no longer has {sound!r} exactly once; update the fault")
            (package / file).write_text(text.replace(sound, faulty), encoding="utf-8")
            survivors += (survived := tests_pass(Path(name), tests))
            (package / file).write_text(text, encoding="utf-8")
            print(f"{number:2} {'SURVIVED' if survived else 'caught':8} {file}: {what}", flush=True)
    print(f"{len(faults) - survivors} of {len(faults)} caught")
    return bool(survivors)


if __name__ == "__main__":
    sys.exit(main(set(map(int, sys.argv[1:]))))
