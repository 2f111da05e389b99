"""`micro_batches`, which finds the best order for each count of micro-batches through a plan."""

from collections.abc import Callable, Iterator
from fractions import Fraction

from streamplan.api.check import require_runnable
from streamplan.heuristics.budget import Budget
from streamplan.loading.recall import as_plan, load_planned
from streamplan.loading.sources import FilePath
from streamplan.models.errors import InputError
from streamplan.models.execution import Execution
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.pipeline import MAX_ITERATIONS
from streamplan.models.placement import Placement
from streamplan.models.plan import Plan
from streamplan.models.request import Caps, Request, parse_caps
from streamplan.models.simulator import replay
from streamplan.models.throughput import loads
from streamplan.pipelines.micro_batches.answer import MicroBatchesAnswer
from streamplan.pipelines.micro_batches.bounds import MicroBatchBounds
from streamplan.pipelines.micro_batches.copies import Copies
from streamplan.pipelines.micro_batches.orders import MicroBatchOrder, Visits
from streamplan.pipelines.micro_batches.runs import MicroBatchRow, MicroBatchRun, least_to_repeat

DEFAULT_COUNTS, MAX_COUNTS = (1, 2, 4, 8, 16), 64
IN_FULL_COUNT, IN_FULL_TASKS, MAX_TASKS = 64, 40_000, 250_000
"""Runs within the first two are simulated in full, and any other is extrapolated if it can be."""
WORK_PER_TASK = 0.04


def micro_batches(
    graph: Graph | FilePath,
    plan: Plan | FilePath,
    hardware: Hardware | FilePath | None = None,
    *,
    counts: Caps | None = None,
    time_limit_s: float | None = None,
    work_limit: int | None = None,
    progress: Callable[[float, str], None] | None = None,
) -> MicroBatchesAnswer:
    """Send each of `counts` micro-batches through a plan. Each is the graph as given.

    Every count is simulated in one order; the limit is for trying others. Raises `InvalidPlanError`.
    """
    wanted, limits = parse_counts(counts), Request(time_limit_s=time_limit_s, work_limit=work_limit)
    plan = as_plan(plan)
    loaded, hardware = load_planned(plan.graph or graph, plan, hardware)
    require_runnable(loaded, plan, hardware)
    if not loaded.ops:
        raise InputError("the graph has no ops, so there is nothing to send micro-batches through")
    one = Execution(Placement(loaded, hardware.as_captured(loaded.has_host), plan))
    sweep = _Sweep(one, Budget(limits.time_limit_s, limits.work_limit))
    sweep.require_room(wanted[-1])
    period_ns, rows = sweep.period_ns(), []
    for at, count in enumerate(wanted):
        if progress:
            progress(at / len(wanted), f"{count:,} micro-batches")
        rows.append(sweep.best(count))
    bounds = sweep.bounds
    return MicroBatchesAnswer(
        rows, period_ns, not bounds.may_queue, bounds.period_ns, bounds.busiest, loads(one).period_ns
    )


def parse_counts(counts: Caps | None) -> tuple[int, ...]:
    """Parse `--micro-batches`. A range that is too long is refused before it is expanded."""
    too_many = InputError(f"--micro-batches has more than {MAX_COUNTS} counts; pick some, such as 1,8,64,1000")
    for part in counts.split(",") if isinstance(counts, str) else ():
        ends = [end.strip() for end in part.split("-")]
        if all(end.isdecimal() and len(end) < 10 for end in ends) and int(ends[-1]) - int(ends[0]) >= MAX_COUNTS:
            raise too_many
    wanted = parse_caps(DEFAULT_COUNTS if counts is None else counts, "--micro-batches", MAX_ITERATIONS)
    if len(wanted) > MAX_COUNTS:
        raise too_many
    return wanted


class _Sweep:
    def __init__(self, one: Execution, budget: Budget) -> None:
        self._one, self._budget, self._tasks = one, budget, len(one.before)
        self.bounds, self._visits = MicroBatchBounds(one), Visits(one, replay(one))
        orders = self._visits.repeating()
        shallow = [order for order in orders if least_to_repeat(order) * self._tasks <= MAX_TASKS // 2]
        self._repeating = shallow or orders[-1:]
        self._short: dict[int, MicroBatchRun] = {}

    def require_room(self, count: int) -> None:
        if self.bounds.may_queue and count > (most := max(DEFAULT_COUNTS[-1], MAX_TASKS // self._tasks)):
            raise InputError(
                f"this plan's streams compete for cores, or its sends for a port, so each micro-batch must be "
                f"simulated, and {count:,} are too many; give --micro-batches {most} or fewer, "
                "or a plan of contiguous stages with one stream on each device"
            )

    def period_ns(self) -> Fraction:
        order = self._repeating[0]
        if not self.bounds.may_queue:
            return self._short_run(0).steady.recurrence.longest_cycle.period_ns
        least, more = least_to_repeat(order), max(2, min(12, IN_FULL_TASKS // self._tasks))
        first, second = (self._run(Copies(self._one, count), order).timeline for count in (least, least + more))
        return max(self.bounds.period_ns, Fraction(second.makespan_ns - first.makespan_ns, more))

    def best(self, count: int) -> MicroBatchRow:
        """Pick the order with the least makespan, and then the least memory. Orders that fit come first."""
        bound_ns, rows = self.bounds.makespan_ns(count), []
        for run in self._runs(count):
            rows.append(run.row(count, bound_ns))
            if rows[-1].status == "optimal" or self._budget.exhausted:
                break
        return min(rows, key=lambda row: (row.overflows, row.makespan_ns, row.peak_activation_bytes or 0))

    def _runs(self, count: int) -> Iterator[MicroBatchRun]:
        in_full = max(min(IN_FULL_COUNT, IN_FULL_TASKS // self._tasks), *map(least_to_repeat, self._repeating))
        if count > in_full and not self.bounds.may_queue:
            yield from map(self._short_run, range(len(self._repeating)))
            return
        copies, tried = Copies(self._one, count), set()
        for order in self._visits.orders(count):
            plan, places = copies.plan(order)
            links = tuple(sorted(plan.transfers, key=lambda sent: (sent.source, sent.target)))
            if (key := (plan.streams, links)) not in tried:
                tried.add(key)
                self._budget.spend(len(places) * WORK_PER_TASK)
                yield MicroBatchRun(copies, order, plan, places)

    def _short_run(self, at: int) -> MicroBatchRun:
        if at not in self._short:
            order = self._repeating[at]
            self._short[at] = self._run(Copies(self._one, least_to_repeat(order)), order)
        return self._short[at]

    def _run(self, copies: Copies, order: MicroBatchOrder) -> MicroBatchRun:
        self._budget.spend(copies.count * self._tasks * WORK_PER_TASK)
        return MicroBatchRun(copies, order, *copies.plan(order))
