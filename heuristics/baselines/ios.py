"""`ios`: stages of concurrent groups with a barrier between them, chosen block by block by dynamic programming.

Source: mit-han-lab/inter-operator-scheduler, python/ios/optimizer.py, with its default limits. IOS schedules units
that a model's author marks, such as a convolution with its activation. Here each straight run of ops is a unit, and
then each op is, where that is affordable; the quicker staging is kept. Ops are never merged into one kernel.
"""

from collections.abc import Iterator
from itertools import product

from streamplan.heuristics.baselines.ios_stages import IosStage, StageProgram, Staging, Units
from streamplan.heuristics.baselines.labels import open_streams
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.blocks import blocks
from streamplan.heuristics.structure.events import reduced_events
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import NO_LABEL, Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule
from streamplan.models.errors import MethodUnavailableError, quote

MAX_GROUPS = 8
MAX_PART_UNITS = 100
MAX_TRANSITIONS = 2_000_000
MAX_TRANSITIONS_BY_OP = 200_000


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    if problem.order == "fixed":
        raise MethodUnavailableError("ios needs its own order and barriers; drop --order fixed")
    streams = open_streams(problem, cap)[:MAX_GROUPS]
    parts = _parts(problem)
    stagings = [_by_runs(problem, units, len(streams), budget) for units in parts]
    for at, units in enumerate(parts):
        ops = sorted(op for unit in units for op in unit)
        if len(streams) > 1 and 1 < len(units) < len(ops) <= MAX_PART_UNITS and not budget.exhausted:
            finer = StageProgram(problem, [[op] for op in ops]).solve(len(streams), MAX_TRANSITIONS_BY_OP, budget)
            if finer and finer.latency_ns < stagings[at].latency_ns:
                stagings[at] = finer
    return Proposal(_with_barriers(problem, [stage for staging in stagings for stage in staging.stages], streams))


def _by_runs(problem: Problem, units: Units, groups: int, budget: Budget) -> Staging:
    if groups == 1 or len(units) == 1:
        ops = [op for unit in units for op in unit]
        return Staging(sum(problem.modes[op][0].duration_ns for op in ops), [[ops]])
    part = StageProgram(problem, units)
    if staging := part.solve(groups, MAX_TRANSITIONS, budget):
        return staging
    where = f"the block at {quote(problem.names[units[0][0]])}, with {part.width} or more parallel branches"
    if budget.exhausted:
        raise MethodUnavailableError(f"ios reached the limit in {where}; raise --time-limit or --work-limit")
    raise MethodUnavailableError(f"ios has over {MAX_TRANSITIONS:,} stages to try in {where}; use --method auto")


@per_problem
def _parts(problem: Problem) -> list[Units]:
    runs = [list(_straight_runs(problem, block)) for block in blocks(problem)]
    return [units[at : at + MAX_PART_UNITS] for units in runs for at in range(0, len(units), MAX_PART_UNITS)]


def _straight_runs(problem: Problem, block: range) -> Iterator[list[int]]:
    inner: set[int] = set()
    for op in block:
        if op not in inner:
            run = [op]
            while len(later := problem.after[run[-1]]) == 1 == len(problem.before[later[0]]) and later[0] in block:
                run.append(later[0])
            inner.update(run)
            yield run


def _with_barriers(problem: Problem, stages: list[IosStage], streams: range) -> Schedule:
    """Schedule the stages: each stream's first op in one follows every stream's last op in the stage before."""
    order: list[int] = []
    stream = list(problem.labels)
    barriers: list[tuple[int, int]] = []
    lasts: dict[int, int] = {}
    for stage in stages:
        for number, group in zip(streams, stage, strict=False):
            for op in group:
                stream[op] = number if stream[op] == NO_LABEL else stream[op]
        ops = [op for group in stage for op in group]
        barriers += product(lasts.values(), {stream[op]: op for op in reversed(ops)}.values())
        lasts = {stream[op]: op for op in ops}
        order += ops
    if problem.host_waits:  # A barrier must not hold back an op that the host waits for.
        order = list(problem.launchable(order))
        position = {op: at for at, op in enumerate(order)}
        barriers = [(first, second) for first, second in barriers if position[first] < position[second]]
    return Schedule(order, stream, [0] * problem.size, reduced_events(problem.before, order, stream, barriers))
