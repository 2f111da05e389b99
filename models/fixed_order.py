"""Checks a plan for a runtime that takes only a stream id for each op, and derives order and events itself."""

from collections import defaultdict
from itertools import pairwise

from streamplan.models.errors import InvalidPlanError
from streamplan.models.placement import Placement


def require_fixed_order(placement: Placement) -> None:
    """Refuse a plan that such a runtime would change."""
    rank = {op: at for at, op in enumerate(placement.graph.order)}
    for number, ops in enumerate(placement.streams):
        for first, second in pairwise(ops):
            if rank[first] > rank[second]:
                raise InvalidPlanError(
                    f"stream {number} runs {placement.name(first)} before {placement.name(second)}, "
                    "against the graph order that a fixed-order runtime keeps"
                )
    derived, given = _derived_events(placement, rank), set(placement.events)
    for events, deed in ((derived - given, "add"), (given - derived, "drop")):
        if events:
            record, wait = map(placement.name, min(events))
            raise InvalidPlanError(f"a fixed-order runtime would {deed} the event {record} -> {wait}")


def _derived_events(placement: Placement, rank: dict[int, int]) -> set[tuple[int, int]]:
    stream_of, device_of = placement.stream_of, placement.device_of
    consumers: dict[tuple[int, int], list[int]] = defaultdict(list)
    for source, target, _, _ in placement.dependencies:
        if stream_of[source] != stream_of[target] and device_of[source] == device_of[target]:
            consumers[source, stream_of[target]].append(target)
    producers: dict[tuple[int, int], list[int]] = defaultdict(list)
    for (source, _), targets in consumers.items():
        producers[min(targets, key=rank.__getitem__), stream_of[source]].append(source)
    return {(max(sources, key=rank.__getitem__), target) for (target, _), sources in producers.items()}
