"""Runs the rounds of a tuning: solve, measure, correct the costs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Protocol

from streamplan.costs.describe import describe_durations
from streamplan.driver.errors import NoPlanError
from streamplan.driver.solve import solve_graph
from streamplan.models.checker import check_plan
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.models.result import Result
from streamplan.running.backend import RunError
from streamplan.running.timing import Timing
from streamplan.tuning.correction import corrected, simulated_ns
from streamplan.tuning.results import Trial, Tuning, is_clearly_faster

ShowProgress = Callable[[float, str], None]
"""Is called with the share that is done, and a phrase."""


class Bench(Protocol):
    """Measures plans by really running them."""

    @property
    def description(self) -> str: ...

    def measure(self, graph: Graph, plans: Mapping[str, Plan], show: ShowProgress) -> Mapping[str, Timing | str]:
        """Return a timing, or why there is none, for each plan and for each of the runtime's baselines."""


def tune_on(bench: Bench, graph: Graph, request: Request, candidates: int, rounds: int, show: ShowProgress) -> Tuning:
    """Tune on the bench. A Ctrl-C after the first round returns what the finished rounds found."""
    trials: dict[str, Trial] = {}
    caps, interrupted = list(product(request.devices, request.streams)), False
    for number in range(1, rounds + 1):

        def within(share: float, text: str, number: int = number) -> None:
            show((number - 1 + share) / rounds, f"round {number}: {text}")

        try:
            found = _solved(graph, request, caps, within)
            if not trials:
                plain = _fewest_streams(graph, request, found)
                trials = {_name(plain, ()): Trial(_name(plain, ()), plain, True, simulated_ns(graph, plain))}
            best = sorted(found, key=lambda cap: simulated_ns(graph, found[cap]))
            fresh, caps = _new_trials(graph, trials, {cap: found[cap] for cap in best}, candidates, number)
            if not fresh and number > 1:
                break
            trials = _measured(bench, graph, trials | fresh, within)
        except KeyboardInterrupt:
            if number == 1:
                raise KeyboardInterrupt from None
            interrupted = True
            break
        graph = corrected(graph, [(t.plan, t.timing.median_ns) for t in trials.values() if t.plan and t.timing])
    final = [replace(t, corrected_ns=simulated_ns(graph, t.plan)) if t.plan else t for t in trials.values()]
    baseline = _fastest([trial for trial in final if trial.is_baseline])
    rival = _fastest(final)
    assert rival.timing is not None and baseline.timing is not None
    winner = rival if is_clearly_faster(rival.timing, baseline.timing) else baseline
    kept = winner.plan or final[0].plan
    assert kept is not None
    return Tuning(tuple(final), winner, baseline, graph, _restated(kept, graph), bench.description, interrupted)


def _solved(
    graph: Graph, request: Request, caps: Sequence[tuple[int, int]], show: ShowProgress
) -> dict[tuple[int, int], Plan]:
    """Solve for each cap on (devices, streams). They share the limit, of which one stream needs next to none."""
    assert graph.hardware is not None
    shares, plans, failure = max(1, sum(cap != (1, 1) for cap in caps)), {}, None
    limits = replace(
        request,
        time_limit_s=request.time_limit_s and request.time_limit_s / shares,
        work_limit=request.work_limit and max(1, request.work_limit // shares),
    )
    for at, (devices, streams) in enumerate(caps):
        show(at / len(caps) / 2, f"solving for at most {streams} streams")
        try:
            plans[devices, streams] = solve_graph(
                graph, graph.hardware, replace(limits, devices=(devices,), streams=(streams,))
            )
        except NoPlanError as error:
            failure = error
    if failure and not plans:
        raise failure
    return plans


def _fewest_streams(graph: Graph, request: Request, found: Mapping[tuple[int, int], Plan]) -> Plan:
    """Return the plan with one stream, or with the fewest that labels and memory allow."""
    try:
        return found.get((1, 1)) or _solved(graph, request, [(1, 1)], lambda *_: None)[1, 1]
    except NoPlanError:
        return found[min(found)]


def _new_trials(
    graph: Graph, known: Mapping[str, Trial], plans: Mapping[tuple[int, int], Plan], most: int, number: int
) -> tuple[dict[str, Trial], list[tuple[int, int]]]:
    """Pick the first few plans of different sizes. Return trials of the untried ones, and the caps of all."""
    fresh: dict[str, Trial] = {}
    sizes: dict[str, tuple[int, int]] = {}
    earlier = [trial.plan for trial in known.values() if trial.plan]
    tried, plain_ns = set(map(_schedule_key, earlier)), simulated_ns(graph, earlier[0])
    for cap, plan in plans.items():
        if (size := _name(plan, ())) in sizes or len(sizes) == most or len(plan.streams) < 2:
            continue
        sizes[size] = cap
        if _schedule_key(plan) not in tried:
            name = _name(plan, [*known], number)
            own_ns = simulated_ns(graph, plan)
            fresh[name] = Trial(name, plan, False, own_ns, round=number, predicted_speedup=plain_ns / max(1, own_ns))
    return fresh, list(sizes.values()) or [*plans][-1:]


def _measured(bench: Bench, graph: Graph, trials: Mapping[str, Trial], show: ShowProgress) -> dict[str, Trial]:
    """Measure all trials, the old ones too, since times from different minutes do not compare."""
    plans = {name: trial.plan for name, trial in trials.items() if trial.plan and not trial.failure}
    outcomes = bench.measure(graph, plans, lambda share, text: show(0.5 + share / 2, text))
    if isinstance(failure := outcomes[plain := next(iter(plans))], str):
        raise RunError(f"the plan with {plain} could not be measured: {failure}")
    measured = dict(trials)
    for name, outcome in outcomes.items():
        trial = trials.get(name, Trial(name, is_baseline=True))
        if isinstance(outcome, str):
            measured[name] = replace(trial, timing=None, failure=outcome)
        else:
            measured[name] = replace(trial, timing=outcome)
    return measured


def _fastest(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.timing.median_ns if trial.timing else float("inf"))


def _schedule_key(plan: Plan) -> object:
    return frozenset(plan.streams), frozenset((e.record, e.wait) for e in plan.events), plan.transfers, plan.core_limits


def _name(plan: Plan, taken: Sequence[str], number: int = 1) -> str:
    assert plan.result is not None
    devices, streams = plan.result.devices or 1, plan.result.streams or 1
    name = f"{devices} devices, " * (devices > 1) + f"{streams} stream{'s' * (streams > 1)}"
    return f"{name}, round {number}" if name in taken else name


def _restated(plan: Plan, graph: Graph) -> Plan:
    """Restate the plan's result for the corrected graph. The old bound and idle gaps were for other costs."""
    assert plan.result is not None and plan.request is not None and graph.hardware is not None
    result = Result(
        status="feasible",
        makespan_ns=simulated_ns(graph, plan),
        events=plan.result.events,
        method=plan.result.method,
        devices=plan.result.devices,
        streams=plan.result.streams,
        durations=describe_durations(graph),
    )
    holds = check_plan(graph, graph.hardware, plan, capacity=plan.request.capacity)
    request = plan.request if holds else replace(plan.request, capacity="queue")
    return replace(plan, result=result, hardware=graph.hardware, request=request, graph_digest=graph.digest)
