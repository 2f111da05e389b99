"""Random graphs with users' constraints, and what brute force says of a solve's claims on the small ones."""

import random
import warnings
from dataclasses import replace

from brute_force import best_makespan_ns, keeps, standing_of
from brute_force_devices import best_value
from random_graphs import random_graph, random_hardware, with_rules

import streamplan
from streamplan import Constraint, Edge, Graph, Hardware, Link, Op
from streamplan.models.checker import check_plan
from streamplan.models.constraints import KINDS

METHODS = ("auto", "cpsat", "milp")


def constrained_case(seed, kind=None, rules=()):
    """(graph, hardware, options). The first constraint is of that kind, and up to two of any kind follow."""
    rng = random.Random(f"constrained {seed}")
    kind = kind or KINDS[seed % len(KINDS)]
    if "device" in kind or rng.random() < 0.25:
        ops = [Op(f"op{at}", rng.choice([0, *range(1, 10)]) * 500) for at in range(4)]
        ops = [replace(op, device=rng.randrange(2)) if rng.random() < 0.1 else op for op in ops]
        pairs = rng.sample([(a, b) for b in range(4) for a in range(b)], rng.randint(0, 3))
        graph = Graph(ops, [Edge(f"op{a}", f"op{b}", rng.randint(0, 4) * 250) for a, b in pairs])
        hardware = Hardware("tiny", link=Link(1, rng.choice([0, 300]), rng.random() < 0.6))
        options = {"devices": "1-2", "streams": 1}
        if kind != "deadline" and rng.random() < 0.25:
            options["objective"] = "throughput"
    else:
        graph = random_graph(rng, 4, density=rng.choice([0.1, 0.3]), modes=0.2, labels=rng.choice([0, 0, 0.3]))
        hardware = random_hardware(rng, free_events=rng.random() < 0.15)
        promises = [{}, {}, {"capacity": "strict"}, {"capacity": "queue"}, {"order": "fixed"}]
        options = {"streams": "1-3", **rng.choice(promises)}
    kinds = [one for one in KINDS if "devices" in options or "device" not in one]
    kinds = [one for one in kinds if one != "deadline" or "objective" not in options]
    constraints = [_constraint(rng, graph, one) for one in (kind, *rng.choices(kinds, k=rng.choice([0, 1, 1, 2])))]
    return *with_rules(replace(graph, constraints=constraints), hardware, rules, seed), options


def _constraint(rng, graph, kind):
    ops = rng.sample(graph.ops, rng.choice([1, 2] if kind == "deadline" else [2, 2, 2, 3]))
    slack_ns = rng.choice([0, 250, 1000, 3000, 6000])
    by_ns = max(op.duration_ns for op in ops) + slack_ns if kind == "deadline" else None
    return Constraint(kind, [op.name for op in ops], by_ns)


def _best(graph, hardware, request, row):
    if request.devices != (1,):
        pins = {op.device for op in graph.ops} - {None}
        if row.devices == 1 and pins == {1}:  # The two devices are alike.
            graph = replace(graph, ops=[replace(op, device=None) for op in graph.ops])
        return best_value(graph, hardware, row.devices, request.objective)
    return best_makespan_ns(graph, hardware, row.streams, request.capacity, True, request.order)


def judged(seed, kind=None, method=None, rules=(), work_limit=1500):
    """Solve a case and assert that all its claims are true. Returns how each row stands to the optimum."""
    graph, hardware, options = constrained_case(seed, kind, rules)
    method = method or METHODS[seed % len(METHODS)]
    request = streamplan.Request(**options, method=method, work_limit=work_limit, workers=1, noise=0)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", streamplan.StreamplanWarning)
            warnings.simplefilter("error", streamplan.SolverCrashWarning)
            plan = streamplan.solve(graph, hardware, request)
    except streamplan.NoPlanError as error:
        result = error.result
        if result.conflict:
            _assert_minimal(graph, hardware, request, result, seed)
    else:
        result, verdict = plan.result, check_plan(replace(graph, constraints=()), hardware, plan)
        assert all(keeps(one, graph, plan, verdict.timeline) for one in graph.constraints), f"seed {seed}: broken"
    return [standing_of(row, _best(graph, hardware, request, row), seed) for row in result.sweep]


def _assert_minimal(graph, hardware, request, result, seed):
    def has_plan(kept):
        fewer = replace(graph, constraints=[graph.constraints[at] for at in kept])
        return _best(fewer, hardware, request, result.sweep[-1]) is not None

    assert not has_plan(result.conflict), f"seed {seed}: {result.conflict} is no conflict"
    for dropped in () if "not all are at fault" in result.reason else result.conflict:
        assert has_plan(set(result.conflict) - {dropped}), f"seed {seed}: {result.conflict} is not minimal"


def with_constraints_met_by(graph, plan, timeline, count, seed, kinds=KINDS, slack=1.05):
    """The graph with that many random constraints which this plan keeps, so that a valid plan exists."""
    rng, names, found = random.Random(seed), [op.name for op in graph.ops], []
    while len(found) < count:
        kind = kinds[len(found) % len(kinds)]
        for _ in range(1000):
            ops = rng.sample(names, 1 if kind == "deadline" else rng.choice([2, 2, 3]))
            by_ns = round(timeline.finish_ns[graph.index[ops[0]]] * slack) if kind == "deadline" else None
            if keeps(one := Constraint(kind, ops, by_ns), graph, plan, timeline):
                break
        else:
            raise ValueError(f"the plan keeps no {kind}")
        found.append(one)
    return replace(graph, constraints=found)
