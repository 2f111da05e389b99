"""Measures `streamplan solve`, with start-up, reading and writing, on generated graphs of two sizes."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import streamplan

COMMAND = (sys.executable, "-m", "streamplan")
KINDS = ("random-deep", "random-wide", "random-layered")
MAX_RATIO, MAX_MB, MAX_AUTO = 12, 2000, 0.98


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    makespan_us: float


def generate(kind: str, ops: int, folder: Path) -> Path:
    path = folder / f"{kind}-{ops}.json"
    chip, preset = folder / "chip.json", streamplan.load_hardware("ascend-910b")
    # A million ops need more memory and events than a real chip has.
    streamplan.save(preset if ops <= 100_000 else replace(preset, memory_bytes=None, max_events=None), chip)
    command = [*COMMAND, "convert", f"zoo:{kind}", "--dim", f"ops={ops}", "--hardware", str(chip), "-o", str(path)]
    if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
        sys.exit(done.stderr)
    return path


def solve(graph: Path, method: str, time_limit_s: float) -> Run:
    plan, log = graph.with_suffix(".plan.json"), graph.with_suffix(".log")
    command = [*COMMAND, "solve", str(graph), "--method", method, "--time-limit", str(time_limit_s), "-o", str(plan)]
    began = time.perf_counter()
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        _, status, usage = os.wait4(process.pid, 0)
    wall_s = time.perf_counter() - began
    if status:
        sys.exit(log.read_text())
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Run(wall_s, usage.ru_utime + usage.ru_stime, peak_mb, json.loads(plan.read_bytes())["result"]["makespan_us"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--ops", type=int, default=100_000, help="of the larger graph; the smaller has a tenth")
    parser.add_argument("--time-limit", type=float, default=10)
    parser.add_argument("--greedy-only", action="store_true")
    arguments = parser.parse_args()
    misses = []
    print("| graph | ops | method | wall s | CPU s | ratio | peak MB | simulated makespan us |")
    print("| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        solve(generate(KINDS[0], 100, Path(folder)), "auto", 2)  # compiles the kernels, if that is still to do
        for kind in arguments.kinds:
            runs: dict[str, list[Run]] = {"greedy": []} if arguments.greedy_only else {"greedy": [], "auto": []}
            for ops in (arguments.ops // 10, arguments.ops):
                graph = generate(kind, ops, Path(folder))
                for method, own in runs.items():
                    own.append(run := solve(graph, method, arguments.time_limit))
                    times = f"{run.wall_s:.1f} | {run.cpu_s:.1f} | {run.wall_s / own[0].wall_s:.1f}"
                    row = f"| {kind} | {ops} | {method} | {times} | {run.peak_mb:.0f} | {run.makespan_us:.3f} |"
                    print(row, flush=True)
            small, large = runs["greedy"]
            if large.wall_s > MAX_RATIO * small.wall_s or large.peak_mb > MAX_MB:
                misses.append(f"{kind}: greedy takes over {MAX_RATIO} times as long, or over {MAX_MB} MB")
            if "auto" in runs and runs["auto"][1].makespan_us > MAX_AUTO * large.makespan_us:
                misses.append(f"{kind}: auto's makespan is over {MAX_AUTO} of greedy's")
    sys.exit("\n".join(misses) or 0)


if __name__ == "__main__":
    main()
