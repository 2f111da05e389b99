"""Chooses the mode that an op runs in under a plan's core limit."""

from collections.abc import Mapping
from dataclasses import replace

from streamplan.models.costs import BANDWIDTH_POOL
from streamplan.models.errors import InvalidPlanError, quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Mode, Op
from streamplan.models.plan import Plan


def mode_under(op: Op, limit: Mapping[str, int], pools: Mapping[str, int]) -> Mode | None:
    """The mode that the limit selects on a device with these pools, or None if the op runs as it would without one.

    Raises `InvalidPlanError` if the op cannot run under the limit.
    """
    if limit.items() == (op.modes_on(pools)[0][1] if op.exclusive else op.demand).items():
        return None
    if exact := next((mode for mode in op.modes if mode.demand.items() == limit.items()), None):
        return exact
    if op.limit_rule is None:
        raise InvalidPlanError(f"op {quote(op.name)} has no mode with the demand {dict(limit)}; {_advice(op)}")
    caps = without_bandwidth(limit)
    for pool, cap in caps.items():
        if cap > (size := pools.get(pool, 0)):
            raise InvalidPlanError(
                f"the core limit of op {quote(op.name)} is {cap} of pool {quote(pool)}, but its device has {size}"
            )
    if op.limit_rule == "ignore" or _is_within(op.demand, caps):
        return None
    if widest := widest_within(op, caps):
        return widest
    raise InvalidPlanError(f"op {quote(op.name)} has no mode within the core limit {caps}; raise it, or {_advice(op)}")


def widest_within(op: Op, caps: Mapping[str, int]) -> Mode | None:
    """The op's own mode if it stays within the caps; else, of its modes on the same pools that do, the widest."""
    if _is_within(op.demand, caps):
        return Mode(op.duration_ns, op.demand)
    own = without_bandwidth(op.demand).keys()
    fitting = (m for m in op.modes if _is_within(m.demand, caps) and m.demand.keys() - {BANDWIDTH_POOL} == own)
    return max(fitting, key=lambda mode: sum(without_bandwidth(mode.demand).values()), default=None)


def selected_modes(graph: Graph, hardware: Hardware, plan: Plan) -> dict[str, Mode | None]:
    """The result of `mode_under` for each op that the plan limits. Limits that the checker refuses are left out."""
    selected = {}
    for stream in plan.streams:
        pools = hardware.resources_on(stream.device)
        for name in stream.ops:
            if name in plan.core_limits and name in graph.index:
                try:
                    selected[name] = mode_under(graph.ops[graph.index[name]], plan.core_limits[name], pools)
                except InvalidPlanError:
                    continue
    return selected


def with_exact_limits(graph: Graph, hardware: Hardware, plan: Plan) -> Plan:
    """An equivalent plan in which each cap is the demand of the mode that it selects, or is gone if it selects none."""
    limits = dict(plan.core_limits)
    for name, mode in selected_modes(graph, hardware, plan).items():
        if mode:
            limits[name] = mode.demand
        elif graph.ops[graph.index[name]].limit_rule:
            del limits[name]
    return plan if limits == dict(plan.core_limits) else replace(plan, core_limits=limits)


def without_bandwidth(demand: Mapping[str, int]) -> dict[str, int]:
    """The part of a demand that a runtime can limit. An op's share of the bandwidth follows from its duration."""
    return {pool: units for pool, units in demand.items() if pool != BANDWIDTH_POOL}


def _is_within(demand: Mapping[str, int], caps: Mapping[str, int]) -> bool:
    return all(demand.get(pool, 0) <= cap for pool, cap in caps.items())


def _advice(op: Op) -> str:
    return "drop its core limit" if op.exclusive else "add such a mode to the graph, or give --estimate-modes"
