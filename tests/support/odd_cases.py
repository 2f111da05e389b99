"""Small random graphs on odd hardware with tight memory, and what brute force says of a solve's claims."""

import random
import warnings
from dataclasses import replace
from itertools import combinations, permutations, product

from brute_force import best_makespan_ns, standing_of
from brute_force_devices import plans_with
from random_graphs import with_rules

import streamplan
from streamplan import Edge, Graph, Hardware, Op
from streamplan.models.checker import check_plan
from streamplan.models.hardware import Device, Link

NAMED = 3
"""Only the devices below this number are ever named."""


def odd_case(seed):
    """(graph, hardware, options). Half are for the streams of one device, and half for two devices."""
    rng = random.Random(seed)
    several = seed % 2
    size = rng.choice([2, 3, 3, 4] if several else [4, 4, 4, 4, 4, 4, 4, 5])
    ops = [
        Op(
            f"op{at}",
            0 if rng.random() < 0.1 else rng.randint(1, 12) * 100,
            {"aic": rng.choice([1, 1, 2])},
            device=rng.randrange(NAMED) if rng.random() < 0.04 else None,
            stream=rng.choice("xy") if not several and rng.random() < 0.08 else None,
            weight_bytes=rng.choice([0, 0, 10, 30]),
        )
        for at in range(size)
    ]
    pairs, shared = list(combinations(range(size), 2)), [rng.randint(1, 8) * 10 for _ in ops]
    edges = [
        Edge(f"op{a}", f"op{b}", *((shared[a], "out") if rng.random() < 0.5 else (rng.randint(0, 8) * 10, None)))
        for a, b in rng.sample(pairs, min(len(pairs), rng.randint(2, 3 if several else 4)))
    ]
    rng.shuffle(ops)
    graph = Graph(ops, edges)
    sizes = {payload: size for _, _, payload, size in graph.dependencies}
    touched = [{payload for *ends, payload, _ in graph.dependencies if at in ends} for at in range(size)]
    weights = sum(op.weight_bytes for op in ops)
    least = max(sum(sizes[payload] for payload in own) for own in touched) + (weights // 2 if several else weights)

    def memory():
        """Mostly between what the largest op needs and what everything does."""
        return rng.choice(
            [None, *[least + round((weights + sum(sizes.values()) - least) * rng.uniform(-0.1, 0.9))] * 9]
        )

    def link():
        return Link(rng.choice([1, 0.2]), rng.choice([0, 100, 2000]), rng.random() < 0.7, rng.random() < 0.6)

    named = rng.sample(range(NAMED), rng.choice([0, 1, 1, 2]))
    ends = rng.sample(list(permutations(range(NAMED), 2)), rng.choice([0, 1, 2, 3]))
    hardware = Hardware(
        "odd",
        {"aic": 4},
        event_latency_ns=rng.choice([0, 50]),
        event_wait_ns=rng.choice([0, 20]),
        memory_bytes=memory(),
        link=link() if rng.random() < 0.8 else None,
        links={pair: rng.choice([Link(), link()]) for pair in ends},
        devices={at: Device(rng.choice([0.5, 1, 2]), rng.choice([{}, {}, {"aic": 1}]), memory()) for at in named},
        device_count=rng.choice([None, None, None, NAMED, NAMED + 1]),
    )
    options = {"method": rng.choice(["auto", "auto", "auto", "greedy", "dp", "search", "cpsat"])}
    options["reserve_bytes"] = rng.choice([0, 0, 0, 20])
    if several:
        options |= {"devices": "1-2", "streams": 1, "objective": rng.choice(["latency", "throughput"])}
    else:
        options |= {"streams": "1-3", **rng.choice([{}, {}, {"capacity": "strict"}, {"order": "fixed"}])}
    return graph, hardware, options


def fits(graph, hardware, plan, verdict):
    """Whether no instant of the timeline, with a pass for every period, holds more than a device has."""
    device = {name: stream.device for stream in plan.streams for name in stream.ops}
    start, finish, lives = verdict.timeline.start_ns, verdict.timeline.finish_ns, {}
    for at, edge in enumerate(graph.edges):
        source, target = graph.index[edge.source], graph.index[edge.target]
        stays = [(edge.source, source, target)]
        for task, transfer in enumerate(plan.transfers, len(graph.ops)):
            if (edge.source, edge.target) in transfer.edges:
                stays = [(edge.source, source, task), (edge.target, task, target)]
        for op, writer, reader in stays:
            key = device[op], edge.size_bytes, (source, edge.tensor) if edge.tensor else at
            lives.setdefault(key, []).extend([start[writer], finish[reader]])
    period = verdict.period_ns
    shifts = range(0, verdict.makespan_ns + 2 * period, period) if period else [0]
    for here in set(device.values()):
        spans = [(min(t) + s, max(t) + s, size) for (at, size, _), t in lives.items() if at == here for s in shifts]
        peak = max((sum(size for born, dies, size in spans if born <= now < dies) for now, _, _ in spans), default=0)
        weights = sum(op.weight_bytes for op in graph.ops if device[op.name] == here)
        if hardware.memory_on(here) is not None and weights + peak > hardware.memory_on(here):
            return False
    return True


def _best_on_devices(graph, hardware, request, most):
    """One stream on each of at most `most` devices, of the named ones and as many spare ones."""
    values, reserved = [], hardware.with_reserve(request.reserve_bytes)
    for places in product(range(NAMED + most), repeat=len(graph.ops)):
        if len(set(places)) <= most:
            for plan in plans_with(graph, {op.name: at for op, at in zip(graph.ops, places, strict=True)}):
                verdict = check_plan(graph, reserved, plan, objective=request.objective)
                if not verdict and "deadlock" not in verdict.reason:
                    break
                value = verdict.makespan_ns if verdict.period_ns is None else verdict.period_ns
                if verdict and value < min(values, default=value + 1) and fits(graph, hardware, plan, verdict):
                    values.append(value)
    return min(values, default=None)


def _best_on_streams(graph, hardware, request, cap):
    """Each kind of device in turn plays device 0."""
    pins = {op.device for op in graph.ops} - {None}
    numbers = [at for at in range(NAMED + 1) if at < (hardware.device_count or NAMED + 1) and pins <= {at}]
    graph, values = Graph([replace(op, device=None) for op in graph.ops], graph.edges), []
    for kind in {hardware.devices.get(at, Device()) for at in numbers}:
        scaled = Graph([replace(op, duration_ns=round(op.duration_ns / kind.speed)) for op in graph.ops], graph.edges)
        one = replace(hardware, devices={0: replace(kind, speed=1)})

        def accepts(plan, verdict, one=one):
            return fits(graph, one, plan, verdict)

        reserved = one.with_reserve(request.reserve_bytes)
        values.append(best_makespan_ns(scaled, reserved, cap, request.capacity, True, request.order, accepts))
    return min((value for value in values if value is not None), default=None)


def judged(seed, rules=()):
    """Solve a case and assert that all its claims are true. Returns how each row stands to the optimum."""
    graph, hardware, options = odd_case(seed)
    graph, hardware = with_rules(graph, hardware, rules, seed, unit_ns=100)
    if rules and seed % 6 == 0:
        options["method"] = "milp"
    if "sharing" in rules and seed % 4 == 0 and "capacity" not in options:
        options["capacity"] = "queue"
    request = streamplan.Request(**options, work_limit=60, workers=1, noise=0)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", streamplan.StreamplanWarning)
            plan = streamplan.solve(graph, hardware, request)
    except streamplan.NoPlanError as error:
        result = error.result
    else:
        result, verdict = plan.result, check_plan(graph, hardware, plan, objective=request.objective)
        assert verdict and fits(graph, hardware, plan, verdict), f"seed {seed}: the plan does not fit"
    standings = []
    for row in result.sweep:
        if request.devices == (1,):
            best = _best_on_streams(graph, hardware, request, row.streams)
        else:
            best = _best_on_devices(graph, hardware, request, row.devices)
        standings.append(standing_of(row, best, seed))
    return standings
