"""The best plan with one stream on each device, found by trying them all. It relies on `check_plan` alone."""

import random
from dataclasses import replace
from functools import cache
from itertools import chain, combinations, permutations, product

from streamplan import Channel, Edge, Graph, Hardware, Op
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.checker import check_plan
from streamplan.models.hardware import Device, Link
from streamplan.models.plan import Plan, Stream, Transfer
from streamplan.models.request import Request


def problem_of(graph, hardware, devices, objective):
    return MappingProblem.of(graph, hardware, Request(objective=objective, devices=devices, streams=1), range(devices))


def value_of(graph, hardware, plan, objective):
    """The makespan or the period; None if the plan is not valid."""
    verdict = check_plan(graph, hardware, plan, objective=objective)
    return (verdict.makespan_ns if objective == "latency" else verdict.period_ns) if verdict else None


def best_value(graph, hardware, devices, objective):
    """None if no plan is valid."""
    values = []
    for places in product(range(devices), repeat=len(graph.ops)):
        plans = plans_with(graph, {op.name: device for op, device in zip(graph.ops, places, strict=True)})
        if hardware.channels:  # The order between the transfers of different links then breaks ties.
            plans = (replace(plan, transfers=order) for plan in plans for order in permutations(plan.transfers))
        # The first plan cannot deadlock, so only its devices can be at fault. A period depends on nothing else.
        if (first := value_of(graph, hardware, next(plans), objective)) is not None:
            values.append(first)
            if objective == "latency":
                values += [value_of(graph, hardware, plan, objective) for plan in plans]
    return min((value for value in values if value is not None), default=None)


def plans_with(graph, device_of):
    """Every order on each device, with every way to cut each link's pairs of ops into a sequence of transfers."""
    names = [graph.ops[at].name for at in graph.order]
    edges = sorted({(names.index(edge.source), names.index(edge.target)) for edge in graph.edges})
    pairs = [(names[source], names[target]) for source, target in edges]
    crossing = {}
    for source, target in pairs:
        if device_of[source] != device_of[target]:
            crossing.setdefault((device_of[source], device_of[target]), []).append((source, target))
    orders = [
        [
            Stream(order, device)
            for order in permutations(name for name in names if device_of[name] == device)
            if not any((second, first) in pairs for first, second in combinations(order, 2))
        ]
        for device in sorted(set(device_of.values()))
    ]
    sequences = [
        [[Transfer(*link, part) for part in parts] for parts in _sequences(on_link)]
        for link, on_link in crossing.items()
    ]
    for streams, transfers in product(product(*orders), product(*sequences)):
        yield Plan(streams, transfers=tuple(chain.from_iterable(transfers)))


def _sequences(items):
    """All ordered partitions. The first keeps the items apart and in order."""
    if not items:
        yield []
    for size in range(1, len(items) + 1):
        for head in combinations(items, size):
            for rest in _sequences([item for item in items if item not in head]):
                yield [head, *rest]


def _link(rng):
    return Link(rng.choice([1, 1, 2, 0.7]), rng.choice([0, 300, 1500]), rng.random() < 0.7, rng.random() < 0.6)


def tiny_case(seed):
    """(graph, hardware, devices). Every third case pins each op, so that all turns on the transfers."""
    rng = random.Random(seed)
    pinned = seed % 3 == 0
    devices = 2 if pinned else rng.choice([2, 3])
    size = 4 if devices == 3 else rng.choice([4, 5])
    ops = [
        Op(
            f"op{at}",
            0 if rng.random() < 0.1 else rng.randint(1, 12) * 500,
            {"aic": rng.choice([1, 1, 1, 4])},
            device=rng.randrange(devices) if rng.random() < 0.15 else None,
            group="g" if rng.random() < 0.25 else None,
            weight_bytes=rng.choice([0, 10, 20]),
            state_bytes=rng.choice([0, 0, 5]),
            weights={"tied": 15} if rng.random() < 0.4 else {},
        )
        for at in range(size)
    ]
    pairs = list(combinations(range(size), 2))
    if pinned:
        ops = [replace(op, device=int(at >= 2), group=None) for at, op in enumerate(ops)]
        ops[:2] = [replace(op, duration_ns=op.duration_ns // 10) for op in ops[:2]]
        pairs = [(source, target) for source, target in pairs if source < 2 <= target]
    tensor_bytes = [rng.randint(1, 8) * 250 for _ in ops]
    edges = []
    for source, target in rng.sample(pairs, rng.choice([3, 4, 4])):
        for shared in rng.choice([[True], [True], [False], [False], [True, False], [False, False]]):
            size_bytes = tensor_bytes[source] if shared else rng.randint(0, 8) * 250
            edges.append(Edge(f"op{source}", f"op{target}", size_bytes, "out" if shared else None))
    rng.shuffle(ops)
    hardware = Hardware("tiny", {"aic": 4}, link=_link(rng))
    if not pinned:
        ends = rng.sample(list(permutations(range(devices), 2)), rng.choice([0, 0, 1, 2]))
        odd = Device(rng.choice([0.5, 1.5, 2]), rng.choice([{}, {"aic": 2}]), rng.choice([None, 25]))
        hardware = replace(
            hardware,
            memory_bytes=rng.choice([None, None, 35, 50]),
            links={pair: rng.choice([Link(), _link(rng)]) for pair in ends},
            devices={rng.randrange(devices): odd} if rng.random() < 0.4 else {},
        )
    return Graph(ops, edges), hardware, devices


def shared_case(seed):
    """A tiny case on three devices, with a port, perhaps a switch, launches and a gap after each kernel."""
    rng = random.Random(seed)
    graph, hardware, _ = tiny_case(3 * seed + 1)
    ops = graph.ops[:4]
    names = {op.name for op in ops}
    graph = Graph(ops, [edge for edge in graph.edges if {edge.source, edge.target} <= names])
    channels = [Channel("port", rng.choice([1, 1.5, 2])), Channel("switch", 0.7, [[0, 1]])][: rng.choice([1, 2])]
    link = replace(hardware.link, launch_ns=rng.choice([0, 200, 900]))
    return graph, replace(hardware, link=link, channels=channels, kernel_gap_ns=rng.choice([0, 0, 100])), 3


@cache
def tiny_optimum(seed, objective):
    return best_value(*tiny_case(seed), objective)
