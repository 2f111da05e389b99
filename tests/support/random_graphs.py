"""Seeded random graphs and hardware for one device."""

import random
from dataclasses import replace

from streamplan import Edge, Graph, Hardware, Mode, Op

POOLS = {"aic": 4, "aiv": 6}


def random_hardware(rng, free_events=False, **fields):
    costs = [0, 0, 0] if free_events else [rng.choice([0, 150, 1000]), rng.choice([100, 400]), rng.choice([0, 500])]
    return Hardware("random", POOLS, *costs, **fields)


def random_graph(rng, size, density=None, modes=0.3, labels=0.0, zeros=0.1):
    """Ops are listed out of order, and some take no time, hold nothing, or hold both pools."""
    density = rng.uniform(0.5, 2.5) / max(size, 2) if density is None else density
    ops = []
    for at in range(size):
        duration = 0 if rng.random() < zeros else rng.randint(1, 12) * 500
        demand = {pool: rng.randint(1, POOLS[pool]) for pool in rng.sample(sorted(POOLS), rng.choice([0, 1, 1, 1, 2]))}
        half = {pool: max(1, units // 2) for pool, units in demand.items()}
        slower = [Mode(duration * rng.choice([3, 4]) // 2, half)] if half != demand and rng.random() < modes else []
        label = rng.choice("xy") if rng.random() < labels else None
        ops.append(Op(f"op{at}", duration, demand, slower, stream=label))
    edges = [Edge(f"op{a}", f"op{b}") for b in range(size) for a in range(b) if rng.random() < density]
    rng.shuffle(ops)
    return Graph(ops, edges)


def random_case(seed, size, free_events=False, **options):
    rng = random.Random(seed)
    return random_graph(rng, size, **options), random_hardware(rng, free_events)


RULES = ("gap", "host", "syncs", "slowdown", "sharing")


def with_rules(graph, hardware, rules, seed, unit_ns=500):
    """The case with some of `RULES` switched on, at random costs that are near the ops' durations."""
    rng, ops = random.Random(f"rules {seed}"), graph.ops
    if "gap" in rules:
        hardware = replace(hardware, kernel_gap_ns=rng.choice([1, 2, 7, 20]) * unit_ns // 5)
    if "host" in rules:
        hardware = replace(hardware, launch_ns=rng.choice([0, 1, 3]) * unit_ns)
        ops = [replace(op, launch_ns=rng.choice([None, None, 0, unit_ns, 6 * unit_ns])) for op in ops]
    if "syncs" in rules:
        ops = [replace(op, sync=rng.random() < 0.25) for op in ops]
    if "slowdown" in rules:
        hardware = replace(hardware, overlap_slowdown=rng.choice([0.03, 0.15, 0.6, 1]))
    if "sharing" in rules:
        hardware = replace(hardware, shared_pools=sorted(hardware.resources)[: rng.randint(1, 2)])
    return replace(graph, ops=tuple(ops)), hardware


def some_rules(seed):
    rng = random.Random(f"some rules {seed}")
    return rng.sample(RULES, rng.randint(1, 3))


def fork_join(width, duration_ns=5000, demand=None, blocks=1):
    """`blocks` times over, one op fans out to `width` that all feed the next."""
    ops, edges = [Op("cut0", 1000)], []
    for block in range(blocks):
        for branch in range(width):
            name = f"b{block}.{branch}"
            ops.append(Op(name, duration_ns, demand or {}))
            edges += [Edge(f"cut{block}", name), Edge(name, f"cut{block + 1}")]
        ops.append(Op(f"cut{block + 1}", 1000))
    return Graph(ops, edges)


def chain(size, duration_ns=1000):
    return Graph(
        [Op(f"op{at}", duration_ns) for at in range(size)], [Edge(f"op{at}", f"op{at + 1}") for at in range(size - 1)]
    )


def spec_example():
    ops = [
        Op("qk", 12500, {"aic": 24}, [Mode(23500, {"aic": 12})]),
        Op("norm", 4000, {"aiv": 8}, stream="side"),
        Op("add", 2000, {"aiv": 8}),
    ]
    return Graph(ops, [Edge("norm", "add"), Edge("qk", "add")]), Hardware(
        "demo", {"aic": 24, "aiv": 48}, 150, 400, 1000
    )
