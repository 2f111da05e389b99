"""Checks a plan against the execution rules, and simulates it.

The checker uses no planner's code, and keeps its own copy of each rule, so that a planner's fault cannot hide itself.
The few heuristics that call the simulator are listed in an import contract in pyproject.toml.
"""

from dataclasses import dataclass, field

from streamplan.models.capacity import require_strict, require_windows
from streamplan.models.constraint_checks import require_constraints
from streamplan.models.errors import InvalidPlanError
from streamplan.models.execution import Execution
from streamplan.models.fixed_order import require_fixed_order
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.layout import Layout
from streamplan.models.placement import Placement
from streamplan.models.plan import Plan
from streamplan.models.request import Capacity, Objective, Order
from streamplan.models.result import DeviceUse
from streamplan.models.simulator import Timeline, replay
from streamplan.models.throughput import loads
from streamplan.models.usage import usage

COMPILED_OPS = 20_000
"""On a smaller graph, loading the compiled loop would take longer than the check."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """A valid plan's simulated figures, or the `reason` why the plan is not valid."""

    valid: bool
    reason: str | None = None
    makespan_ns: int = 0
    queued_ns: int = 0
    period_ns: int | None = None
    streams: int = 0
    """The most that any one device uses."""
    devices: int = 0
    events: int = 0
    usage: tuple[DeviceUse, ...] = field(default=(), repr=False)
    timeline: Timeline | None = field(default=None, repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.valid

    @property
    def value_ns(self) -> int:
        """The period under the throughput objective, else the makespan."""
        return self.makespan_ns if self.period_ns is None else self.period_ns


def check_plan(
    graph: Graph,
    hardware: Hardware,
    plan: Plan,
    *,
    capacity: Capacity = "queue",
    order: Order = "free",
    objective: Objective = "latency",
    with_usage: bool = False,
) -> Verdict:
    """Check a plan against the execution rules and the given capacity and order, and simulate it."""
    is_plain = capacity != "strict" and order == "free" and objective == "latency"
    is_plain = is_plain and not (graph.constraints or plan.layout)
    found = _large(graph, hardware, plan) if is_plain and not with_usage and graph.op_count >= COMPILED_OPS else None
    if found and (capacity == "queue" or not found.queued_ns):
        return found
    try:
        placement = Placement(graph, hardware, plan)
        if plan.layout:
            _require_ranks(plan.layout, placement)
        execution = Execution(placement)
        if order == "fixed":
            require_fixed_order(placement)
        timeline = replay(execution)
        if capacity == "windows":
            require_windows(execution, timeline)
        elif capacity == "strict":
            require_strict(execution)
        if graph.constraints:
            require_constraints(execution, timeline, capacity)
    except InvalidPlanError as error:
        return Verdict(valid=False, reason=str(error))
    period_ns = loads(execution).period_ns if objective == "throughput" else None
    return Verdict(
        valid=True,
        makespan_ns=timeline.makespan_ns,
        queued_ns=timeline.queued_ns,
        period_ns=period_ns,
        streams=max(placement.streams_on.values(), default=1),
        devices=plan.layout.devices if plan.layout else len(placement.streams_on),
        events=len(placement.events),
        usage=usage(execution, timeline, period_ns) if with_usage else (),
        timeline=timeline,
    )


def _require_ranks(layout: Layout, placement: Placement) -> None:
    if not placement.hardware.has_device(layout.devices - 1):
        most = placement.hardware.device_count
        raise InvalidPlanError(f"its layout takes {layout.devices} devices, but device_count is {most}")
    if len(placement.streams_on) != layout.pipeline or not all(map(placement.streams_on.get, layout.first_ranks)):
        raise InvalidPlanError("its streams are not on the first device of each stage of its layout")


def load_checker(graph: Graph) -> None:
    """Load the compiled loop now if the graph's plans will use it, so that no check has to wait for that."""
    if graph.op_count >= COMPILED_OPS:
        from streamplan.models.large_replay import load

        load()


def _large(graph: Graph, hardware: Hardware, plan: Plan) -> Verdict | None:
    from streamplan.models.large_plans import simulate_large

    if (found := simulate_large(graph, hardware, plan)) is None:
        return None
    timeline, streams, events = found
    return Verdict(True, None, timeline.makespan_ns, timeline.queued_ns, None, streams, 1, events, (), timeline)
