"""Fuses the sends that follow each other on a link, so that they pay its latency once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan, Transfer


def fused_variants(graph: Graph, hardware: Hardware, plan: Plan, finish_ns: Sequence[int]) -> Iterator[Plan]:
    """Yield plans with ever more sends fused, given this one's simulated finishes, for the simulator to judge.

    A send joins the one before it if that holds the earlier payloads back by at most some share of the latency. It must
    also be ready before the earlier one would have arrived. Then it cannot depend on it, and nothing deadlocks.
    """
    seen = {len(plan.transfers)}
    for patience in (0.0, 0.5, 1.0):
        fused: list[list[Transfer]] = []
        open_on: dict[tuple[int, int], tuple[int, int, int]] = {}  # by link: (position in fused, start, arrival)
        last_arrival: dict[tuple[int, int], int] = {}
        for task, transfer in enumerate(plan.transfers, len(graph.ops)):
            ends = transfer.source, transfer.target
            link = hardware.link_between(*ends)
            ready_ns = max(finish_ns[graph.index[source]] for source, _ in transfer.edges)
            at, start_ns, arrival_ns = open_on.get(ends, (-1, 0, 0))
            pays = link is not None and link.exclusive and link.fixed_ns
            if link and pays and ready_ns < arrival_ns and ready_ns - start_ns <= patience * link.fixed_ns:
                fused[at].append(transfer)
            else:
                open_on[ends] = len(fused), max(ready_ns, last_arrival.get(ends, 0)), finish_ns[task]
                fused.append([transfer])
            last_arrival[ends] = finish_ns[task]
        if len(fused) not in seen:
            seen.add(len(fused))
            yield replace(plan, transfers=tuple(map(_joined, fused)))


def _joined(sends: Sequence[Transfer]) -> Transfer:
    return sends[0] if len(sends) == 1 else replace(sends[0], edges=tuple(edge for one in sends for edge in one.edges))
