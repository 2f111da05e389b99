"""Scores plans under log-normal noise that no solve has seen, by the judge's rules if there is a judge."""

import json
import math
import random
import runpy
import statistics
import tempfile
from pathlib import Path

from benchmark_suites import GE, Case

import streamplan
from streamplan.models.noise import spread_of

SAMPLES, SEED = 100, 20_240_917
SHORTLIST, SHORTLIST_SAMPLES = 3, 12


def mean_us(case: Case, graph: streamplan.Graph, plan: streamplan.Plan, judge: str | None) -> float:
    """The plan's mean makespan. All plans of a graph meet the same factors."""
    if judge is None:
        return spread_of(graph, graph.hardware, plan, case.noise, SAMPLES, SEED).mean_ns / 1000
    rules, rng, sigma = runpy.run_path(judge), random.Random(SEED), math.sqrt(math.log1p(case.noise**2))
    with tempfile.TemporaryDirectory() as scratch:
        streamplan.save(plan, path := Path(scratch, "plan.json"))
        files = [json.loads(Path(file).read_text()) for file in (case.graph, case.hardware, path)]
    placed = rules["Placed"](*files)
    execution, modes, ends_ns = rules["execution_graph"](placed), placed.mode, []
    for _ in range(SAMPLES):
        placed.mode = {
            name: (round(ns * rng.lognormvariate(-(sigma**2) / 2, sigma)), demand)
            for name, (ns, demand) in modes.items()
        }
        ends_ns.append(max(finish for _, _, finish in rules["replay"](placed, *execution).values()))
    return statistics.fmean(ends_ns) / 1000 + files[1].get("stream_overhead_us", 0) * (len(placed.streams) - 1)


def best_ge_us(case: Case, graph: streamplan.Graph, judge: str | None) -> float:
    """The least mean of GE's three strategies, each at every cap on streams. A few samples make a shortlist."""
    options = {"core_limits": False, "work_limit": 1000, "noise": 0}
    solved = (streamplan.solve(graph, method=name, streams=cap, **options) for name in GE for cap in range(2, 9))
    plans = list({plan.streams: plan for plan in solved}.values())
    plans.sort(key=lambda plan: spread_of(graph, graph.hardware, plan, case.noise, SHORTLIST_SAMPLES, SEED).mean_ns)
    return min(mean_us(case, graph, plan, judge) for plan in plans[:SHORTLIST])
