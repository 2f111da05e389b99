"""The best plan on one device, by trying them all. It uses the checker and nothing of the planners.

A plan with no implied event is a partial order that extends the graph, split into chains: its events are the
covering pairs that join two chains.
"""

from collections import Counter
from functools import cache
from itertools import combinations, pairwise, permutations, product

import networkx as nx

from streamplan import Event, Plan, Stream
from streamplan.models.checker import check_plan


@cache
def _partial_orders(size):
    """Each as a set of pairs, with a linear extension and its covering pairs."""
    forward, orders = list(combinations(range(size), 2)), {}
    for chosen in product([False, True], repeat=len(forward)):
        pairs = {pair for pair, taken in zip(forward, chosen, strict=True) if taken}
        implied = {(a, d) for a, b in pairs for c, d in pairs if b == c}
        if implied <= pairs:
            for line in permutations(range(size)):
                covers = [(line[a], line[b]) for a, b in sorted(pairs - implied, key=lambda pair: pair[1])]
                orders.setdefault(frozenset((line[a], line[b]) for a, b in pairs), (line, covers))
    return orders


def _chains(line, pairs, cap):
    splits = [[]]
    for op in line:
        splits = [
            [*split[:at], (*(split[at] if at < len(split) else ()), op), *split[at + 1 :]]
            for split in splits
            for at in range(min(len(split) + 1, cap))
            if at == len(split) or (split[at][-1], op) in pairs
        ]
    return splits


def _unqueued(line, covers, lengths, events=(), latency=0):
    """The makespan if no op had to queue, or wait for a gap or the host.

    It only spares the checker plans that cannot win.
    """
    start = [0] * len(line)
    for a, b in covers:
        start[b] = max(start[b], start[a] + lengths[a] + latency * ((a, b) in events))
    return max(start[op] + lengths[op] for op in line)


def best_makespan_ns(graph, hardware, cap, capacity="windows", core_limits=True, order="free", accepts=None):
    """None if no plan exists. `accepts(plan, verdict)` may turn valid plans down."""
    scores = best_scores(graph, hardware, cap, capacity, core_limits, order, accepts=accepts)
    return min((score[0] for score in scores), default=None)


def best_scores(graph, hardware, cap, capacity="windows", core_limits=True, order="free", keep=None, accepts=None):
    """Ever better (makespan, events), over the plans whose streams are `keep`, a set of tuples of names, if given."""
    names = [op.name for op in graph.ops]
    modes = [op.modes_on(hardware.resources)[: None if core_limits else 1] for op in graph.ops]
    needed = {(source, target) for source, target, _, _ in graph.dependencies if source not in graph.streamless}
    best = (float("inf"), 0)
    least = [min(duration for duration, _ in row) for row in modes]
    orders = [(pairs, *rest) for pairs, rest in _partial_orders(len(names)).items() if needed <= pairs]
    for path, (pairs, line, covers) in sorted(
        ((_unqueued(*o[1:], least), o) for o in orders), key=lambda item: item[0]
    ):
        if path > best[0]:
            break
        for split in _chains(line, pairs, cap):
            if keep is not None and {tuple(names[op] for op in ops) for ops in split} != keep:
                continue
            stream = {op: at for at, ops in enumerate(split) for op in ops}
            events = [(a, b) for a, b in covers if stream[a] != stream[b]]
            labels = {(graph.ops[op].stream, at) for op, at in stream.items() if graph.ops[op].stream is not None}
            if len(labels) > min(len({label for label, _ in labels}), len({at for _, at in labels})):
                continue
            if hardware.max_events is not None and len(events) > hardware.max_events:
                continue
            waits = Counter(b for _, b in events)
            for choice in product(*(range(len(row)) for row in modes)):
                lengths = [
                    row[mode][0] + hardware.event_wait_ns * waits[op]
                    for op, (row, mode) in enumerate(zip(modes, choice, strict=True))
                ]
                unqueued = _unqueued(line, covers, lengths, events, hardware.event_latency_ns)
                if (unqueued + hardware.stream_overhead_ns * (len(split) - 1), len(events)) >= best:
                    continue
                for listed in permutations(split) if capacity == "queue" else [split]:
                    plan = Plan(
                        [Stream([names[op] for op in ops]) for ops in listed],
                        [Event(names[a], names[b]) for a, b in events],
                        core_limits={names[op]: modes[op][mode][1] for op, mode in enumerate(choice) if mode},
                    )
                    verdict = check_plan(graph, hardware, plan, capacity=capacity, order=order)
                    is_better = verdict and (verdict.makespan_ns, verdict.events) < best
                    if is_better and (accepts is None or accepts(plan, verdict)):
                        best = verdict.makespan_ns, verdict.events
                        yield best


def keeps(constraint, graph, plan, timeline):
    """Whether a plan with these times keeps a constraint, by the manual's words and with none of the checker's code."""
    stream = {name: at for at, one in enumerate(plan.streams) for name in one.ops}
    device = {name: plan.streams[at].device for name, at in stream.items()}
    ops, kind = constraint.ops, constraint.kind
    span = {name: (timeline.start_ns[graph.index[name]], timeline.finish_ns[graph.index[name]]) for name in ops}
    if kind == "deadline":
        return all(end <= constraint.by_ns for _, end in span.values())
    if kind not in ("order", "no_overlap"):
        places = {(stream if "stream" in kind else device)[name] for name in ops}
        return len(places) == (1 if kind.startswith("same") else len(ops))
    edges = nx.DiGraph([(edge.source, edge.target) for edge in graph.edges])
    edges.add_nodes_from(stream)
    if kind == "no_overlap":
        return all(
            max(span[a][0], span[b][0]) >= min(span[a][1], span[b][1])
            and (device[a] == device[b] or nx.has_path(edges, a, b) or nx.has_path(edges, b, a))
            for a, b in combinations(ops, 2)
        )
    waits = nx.DiGraph([*edges.edges, *((event.record, event.wait) for event in plan.events)])
    for one in plan.streams:
        nx.add_path(waits, one.ops)
    for at, transfer in enumerate(plan.transfers):
        waits.add_edges_from(arc for source, target in transfer.edges for arc in ((source, at), (at, target)))
    return all(nx.has_path(waits if device[a] == device[b] else edges, a, b) for a, b in pairwise(ops))


def implied_events(plan):
    """The events whose order the rest of the plan already gives."""
    order = nx.DiGraph([(event.record, event.wait) for event in plan.events])
    for stream in plan.streams:
        nx.add_path(order, stream.ops)
    kept = nx.transitive_reduction(order)
    return [event for event in plan.events if not kept.has_edge(event.record, event.wait)]


def standing_of(row, best, seed):
    """Hold a sweep's row to the best value, None if no plan exists. Returns its status, and how near it came."""
    where = f"seed {seed}: {row} against {best}"
    assert row.status != "infeasible" or best is None, where
    assert best is None or row.lower_bound_ns <= best, where
    assert row.value_ns is None or (best is not None and best <= row.value_ns), where
    assert row.status != "optimal" or row.value_ns == best, where
    return row.status, "none exists" if best is None else "best" if row.value_ns == best else "missed"
