"""Describes a rebalancing, as sections and as JSON."""

import math
from collections import defaultdict
from typing import Any

from streamplan.costs.describe import describe_durations
from streamplan.driver.rebalancing.rebalance import Rebalancing
from streamplan.formats import result_json
from streamplan.models.errors import listing
from streamplan.models.values import counted, show_bytes, show_us
from streamplan.reporting.sections import Section, Table, untitled
from streamplan.reporting.text import in_bytes, in_us


def sections(outcome: Rebalancing) -> list[Section]:
    return [untitled(_loads_table(outcome), *_findings(outcome))]


def _loads_table(outcome: Rebalancing) -> Table:
    header = ["device", "busy us", "weights and state"]
    rows = [[str(use.device), in_us(use.busy_ns), in_bytes(use.resident_bytes)] for use in outcome.usage_before]
    if outcome.proposed:
        header += ["busy us after", "weights and state after"]
        after = {str(use.device): (use.busy_ns, use.resident_bytes) for use in outcome.usage_after}
        for row in rows:
            busy_ns, size = after.get(row[0], (0, 0))
            row += [in_us(busy_ns), in_bytes(size)]
    return Table([header, *rows], header)


def _findings(outcome: Rebalancing) -> list[str]:
    ratio = f"The busiest device works {outcome.ratio:.3f} times as long as the idlest"
    if math.isinf(outcome.ratio):
        ratio = "The idlest device does no work"
    value = "period" if outcome.objective == "throughput" else "makespan"
    before = f"a {value} of {show_us(outcome.before_ns)}"
    lines = [
        f"Durations: {describe_durations(outcome.graph)}.",
        f"{ratio}, which is {'over' if outcome.imbalanced else 'within'} the threshold of {outcome.threshold:g}.",
    ]
    if not outcome.proposed:
        return [*lines, f"Verdict: keep the plan, as {outcome.reason}. It has {before} simulated."]
    routes = defaultdict(list)
    for move in outcome.moves:
        routes[move.source, move.target].append(move.op)
    for (source, target), names in sorted(routes.items()):
        lines.append(f"Move {counted(len(names), 'op')} from device {source} to {target}: {listing(names)}.")
    cost = "No weights or state have to move."
    if outcome.moved_bytes:
        cost = (
            f"Moving {show_bytes(outcome.moved_bytes)} of weights and state takes an estimated "
            f"{show_us(outcome.moving_ns)}, and pays for itself after {counted(outcome.payback_items or 0, 'item')}."
        )
    change = "rebalance" if outcome.moves else "keep each op's device, but take the new order and streams"
    return [*lines, cost, f"Verdict: {change}; {before} becomes {show_us(outcome.after_ns)}, both simulated."]


def to_json(outcome: Rebalancing) -> dict[str, Any]:
    names = ("proposed", "reason", "imbalanced", "threshold", "objective", "before_ns", "after_ns", "moved_bytes")
    names_of_details = ("moving_ns", "payback_items", "usage_before", "usage_after")
    return {
        **result_json.in_us({name: getattr(outcome, name) for name in (*names, *names_of_details)}),
        "ratio": None if math.isinf(outcome.ratio) else outcome.ratio,
        "moves": [{"op": move.op, "from": move.source, "to": move.target} for move in outcome.moves],
        "durations": describe_durations(outcome.graph),
    }
