#!/usr/bin/env python3
"""The exact methods alone, on the tests' random graphs: the figures of the manual's pages on CP-SAT and MILP."""

import runpy
import time
from pathlib import Path
from statistics import geometric_mean, median

import streamplan
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import one_stream
from streamplan.solvers.milp.streams import planner as milp

random_case = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/random_graphs.py"))["random_case"]


def cpsat_proofs() -> None:
    seconds = []
    for seed in range(500, 520):
        began = time.monotonic()
        if streamplan.solve(*random_case(seed, 12), method="cpsat", workers=2).result.status == "optimal":
            seconds.append(time.monotonic() - began)
    print(f"cpsat proved {len(seconds)} of 20, half of them within {median(seconds):.1f} s")


def milp_from_one_stream() -> None:
    """The driver would start it from `greedy`, so it is called directly."""
    rows = []
    for seed in range(10):
        graph, hardware = random_case(seed, 30)
        problem, began = Problem.of(graph, hardware, streamplan.Request()), time.process_time()
        proposal = milp.plan(problem, 4, one_stream(problem), Budget(work=5000))
        seconds = time.process_time() - began
        verdict = streamplan.check(graph, proposal.schedule.to_plan(problem), hardware, capacity="windows")
        assert verdict, verdict.reason
        greedy, own_ns = streamplan.solve(graph, hardware, method="greedy", streams=4).result, verdict.makespan_ns
        gain = greedy.single_stream_ns / own_ns
        rows.append((seconds, gain, own_ns / greedy.makespan_ns, own_ns / proposal.bound_ns))
    seconds, gains, against, gaps = zip(*rows, strict=True)
    print(f"milp took {min(seconds):.1f} to {max(seconds):.1f} CPU s, and gained {min(gains):.1f} to {max(gains):.1f}x")
    print(f"it beat greedy on {sum(ratio < 1 for ratio in against)}, at {geometric_mean(against):.3f} of its makespan")
    print(f"it ended {geometric_mean(gaps) - 1:.0%} above its own bound")


if __name__ == "__main__":
    cpsat_proofs()
    milp_from_one_stream()
