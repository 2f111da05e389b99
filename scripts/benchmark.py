#!/usr/bin/env python3
"""Solves suites of the BENCH folder, and compares the simulated values with those in its answers.csv files.

Each solve has a process and all cores to itself. A bound above a known plan, or a plan that the judge refuses or scores
otherwise, ends the run with an error.
"""

import json
import multiprocessing
import re
import resource
import runpy
import statistics
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import click
from benchmark_noise import best_ge_us, mean_us
from benchmark_peers import pyjobshop_us
from benchmark_suites import SUITES, Case, with_rules_of

import streamplan


class Outcome(NamedTuple):
    value_us: float
    gap: float
    streams: int
    first_s: float
    """Until the first plan that beats one stream, to a tenth of a second."""
    seconds: float
    peak_mb: float
    events: int
    ge_us: float | None = None
    """Under noise: the best GE strategy's mean, and `value_us` is ours."""


def solve(case: Case, options: dict[str, Any], judge: str | None) -> Outcome:
    graph = streamplan.load_graph(case.graph, hardware=case.hardware)
    serial_ns, improved = sum(op.duration_ns + graph.hardware.kernel_gap_ns for op in graph.ops if op.duration_ns), []
    serial_ns -= graph.hardware.kernel_gap_ns

    def watch(now: streamplan.Progress) -> None:
        if now.best_ns is not None and now.best_ns < serial_ns:
            improved.append(time.monotonic())

    began, methods = time.monotonic(), options.pop("method", "auto")
    plans = [
        streamplan.solve(graph, progress=watch, method=method, **options)
        for method in ([methods] if isinstance(methods, str) else methods)
    ]
    ended, plan = time.monotonic(), min(plans, key=lambda one: one.result.value_ns)
    result, peak_mb = plan.result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if case.attained and result.lower_bound_ns / 1000 > case.references[case.attained]:
        raise click.ClickException(f"{case.name}: the bound is above {case.attained}")
    if judge and isinstance(case.graph, Path):
        ask_judge(judge, case, plan)
    first_s = min([*improved, ended]) - began
    outcome = Outcome(
        result.value_ns / 1000, result.gap, result.streams, first_s, ended - began, peak_mb, result.events
    )
    if case.noise:
        return outcome._replace(value_us=mean_us(case, graph, plan, judge), ge_us=best_ge_us(case, graph, judge))
    return outcome


def ask_judge(judge: str, case: Case, plan: streamplan.Plan) -> None:
    request, functions = plan.request, runpy.run_path(judge)
    with tempfile.TemporaryDirectory() as scratch:
        streamplan.save(plan, path := Path(scratch, "plan.json"))
        files = [json.loads(file.read_text()) for file in (case.graph, case.hardware, path)]
    try:
        verdict = functions["judge"](*files, strict=request.capacity == "strict", fixed=request.order == "fixed")
        value_us = (
            functions["judge_throughput"](*files)["period_us"]
            if request.objective == "throughput"
            else verdict["makespan_us"]
        )
    except functions["Invalid"] as error:
        raise click.ClickException(f"{case.name}: the judge refuses the plan: {error}") from None
    if value_us != plan.result.value_ns / 1000 or (verdict["queued_us"] and request.capacity != "queue"):
        raise click.ClickException(f"{case.name}: the judge says {verdict}")


def summarise(results: list[tuple[Case, Outcome]]) -> None:
    ratios = defaultdict(list)
    for case, outcome in results:
        for column, reference in case.references.items():
            ratios[column].append(outcome.value_us / reference)
            if case.held_out:
                ratios[f"{column}, held out"].append(outcome.value_us / reference)
    for column, values in ratios.items():
        mean = statistics.geometric_mean(values)
        above = sum(value > 1 + 1e-9 for value in values)
        print(
            f"  ours / {column}: geometric mean {mean:.4f} (inverse {1 / mean:.4f}), "
            f"mean {statistics.mean(values):.4f}, worst {max(values):.4f}, above it on {above} of {len(values)}"
        )
    if events := [outcome.events / case.ge_events for case, outcome in results if case.ge_events]:
        print(f"  our events / GE's: mean {statistics.mean(events):.2f}, worst {max(events):.2f}")
    _, gaps, _, firsts, seconds, peaks, *_ = zip(*(outcome for _, outcome in results), strict=True)
    print(
        f"  proven gap: mean {statistics.mean(gaps):.1%}, optimal on {gaps.count(0)} of {len(gaps)}; "
        f"at worst {max(firsts):.1f} s to the first plan, {max(seconds):.1f} s in all, {max(peaks):.0f} MB"
    )


def _under(capacity: str, cases: list[Case]) -> list[Case]:
    """The cases under this capacity. One that sets its own runs once, with `queue` if its ops may queue."""
    chosen = []
    for case in cases:
        own = "queue" if case.options.get("order") == "fixed" else case.options.get("capacity", capacity)
        if (own == "queue") == (capacity == "queue"):
            chosen.append(replace(case, options=case.options | {"capacity": own}))
    return chosen


@click.command(help=__doc__)
@click.argument("bench", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("suites", nargs=-1, required=True, type=click.Choice(list(SUITES)))
@click.option("--judge", type=click.Path(exists=True), help="A second checker that must agree on every plan.")
@click.option("--time-limit", "limits", type=float, multiple=True, default=[10.0], help="May be repeated.")
@click.option("--seed", "seeds", type=int, multiple=True, default=[0], help="May be repeated.")
@click.option(
    "--pyjobshop", is_flag=True, help="Also run PyJobShop (the `bench` extra) on the j30, j60 and j120 suites."
)
@click.option("--only", default="", help="Only the cases whose name matches this regular expression.")
@click.option(
    "--rules", metavar="PRESET", help="Add its execution rules to a one-device suite, and run both capacities."
)
def main(
    bench: Path,
    suites: list[str],
    judge: str | None,
    limits: list[float],
    seeds: list[int],
    pyjobshop: bool,
    only: str,
    rules: str | None,
) -> None:
    if rules and (judge or pyjobshop):
        raise click.UsageError("only our simulator knows these rules; leave out --judge and --pyjobshop")
    # This loads the planners, which each process then inherits.
    for options in ({}, {"order": "fixed"}, {"devices": 2}, {"devices": 2, "objective": "throughput"}):
        streamplan.solve(Path(__file__).parents[1] / "docs/examples/towers.json", work_limit=20, **options)
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        capacities = ("windows", "queue") if rules else (None,)
        for suite, limit, capacity in product(suites, limits, capacities):
            cases = [case for case in SUITES[suite](bench) if re.search(only, case.name)]
            if rules and capacity:
                cases = [with_rules_of(rules, case) for case in _under(capacity, cases)]
            if cases:
                print(f"{suite}, {limit:g} s{f', capacity {capacity}' if capacity else ''}", flush=True)
            results = []
            for case, seed in product(cases, seeds):
                outcome = pool.apply(solve, (case, case.options | {"time_limit_s": limit, "seed": seed}, judge))
                if pyjobshop and Path(case.graph).parent.name == "rcpsp":
                    peer_us = pool.apply(
                        pyjobshop_us, (streamplan.load_graph(case.graph, hardware=case.hardware), limit)
                    )
                    case = replace(case, references=case.references | {"pyjobshop_us": peer_us})
                if outcome.ge_us:
                    case = replace(case, references={"noisy_ge_us": outcome.ge_us})
                results.append((case, outcome))
                against = "  ".join(f"/{column} {outcome.value_us / us:.4f}" for column, us in case.references.items())
                print(
                    f"    {case.name:30.30} seed {seed} K={outcome.streams:<3} {outcome.value_us:11.3f} us  {against}  "
                    f"gap {outcome.gap:6.1%} {outcome.events:4} events {outcome.seconds:5.1f} s",
                    flush=True,
                )
            if results:
                summarise(results)


if __name__ == "__main__":
    main()
