"""Seeded random graphs, hardware and requests, and what the direct methods make of them."""

import math
import random
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

from random_graphs import random_graph, random_hardware

import streamplan
from streamplan import Graph
from streamplan.driver.errors import NoPlanError
from streamplan.driver.methods import METHODS, is_users
from streamplan.models.checker import check_plan
from streamplan.models.errors import MethodUnavailableError
from streamplan.models.hardware import Device, Link


def _link(rng):
    return Link(rng.choice([1, 3, 20]), rng.choice([0, 500]), rng.random() < 0.5, rng.random() < 0.5)


def random_request(seed, sizes=(6, 10, 16, 30)):
    """(graph, hardware, the options of `solve`)"""
    rng = random.Random(seed)
    devices = rng.choice([1, 1, 2, 3])
    graph = random_graph(rng, rng.choice(sizes), labels=rng.choice([0, 0, 0.3]))
    ops = [replace(op, weight_bytes=rng.randint(0, 4) << 20, collective=rng.random() < 0.08) for op in graph.ops]
    graph = Graph(ops, [replace(edge, size_bytes=rng.choice([0, 500, 2000, 9000])) for edge in graph.edges])
    hardware = random_hardware(rng, rng.random() < 0.2, max_events=rng.choice([None, None, 2, 8]))
    if devices > 1:
        pairs = rng.sample(list(permutations(range(devices), 2)), rng.choice([0, 0, 1]))
        hardware = replace(
            hardware,
            device_count=devices + rng.randrange(2),
            link=_link(rng),
            links={pair: rng.choice([Link(), _link(rng)]) for pair in pairs},
            devices={rng.randrange(devices): Device(rng.choice([0.8, 2]))} if rng.random() < 0.4 else {},
            memory_bytes=rng.choice([None, int(sum(op.weight_bytes for op in ops) * 0.7) + (4 << 20)]),
        )
    order, capacity = rng.choice([("free", "windows"), ("free", "strict"), ("free", "queue"), ("fixed", "queue")])
    options = {
        "devices": rng.choice([devices, f"1-{devices}"]),
        "streams": rng.choice([1, 2, "1-2", "1-4", 5, "1-8"]),
        "objective": rng.choice(["latency", "latency", "throughput"]),
        "order": order,
        "capacity": capacity,
        "core_limits": rng.random() < 0.7,
        "work_limit": rng.choice([2, 20, 60]),
        "workers": 1,
        "seed": rng.randrange(3),
    }
    return graph, hardware, options


def value_ns(graph, hardware, options, method="auto"):
    """The value of the method's plan; infinite if it has none that is valid under the request."""
    with suppress(NoPlanError, MethodUnavailableError):
        plan = streamplan.solve(graph, hardware, method=method, **options)
        rules = {name: options[name] for name in ("capacity", "order", "objective")}
        if verdict := check_plan(plan.graph or graph, hardware, plan, **rules):
            return verdict.makespan_ns if verdict.period_ns is None else verdict.period_ns
    return math.inf


def losses(graph, hardware, options):
    """The direct methods that beat `auto`, with their values and its own."""
    names = ["greedy", "dp", "even-layers", "least-loaded"]
    if options["devices"] in (1, "1-1"):
        names = [name for name, method in METHODS.items() if method.kind == "direct" and not is_users(name)]
    ours = value_ns(graph, hardware, options)
    return {name: (value, ours) for name in names if (value := value_ns(graph, hardware, options, name)) < ours}
