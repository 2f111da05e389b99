"""The difference between two plans splits into terms that add up to it."""

import json
import random
from dataclasses import replace

import pytest
from hand_plans import graph, op, plan
from playbacks import CHIP, ruled_case
from random_plans import _plan

import streamplan
from streamplan import Edge, Event, Graph, Op, Plan, Request, Stream
from streamplan.analysis.blocks import blocks_of
from streamplan.analysis.difference import differences
from streamplan.analysis.playback import Playback
from streamplan.formats.graph_json import graph_to_json
from streamplan.formats.plan_json import plan_from_json
from streamplan.models.checker import check_plan
from streamplan.reporting import difference


def two_plans(seed, objective):
    """A random plan, and another with every op placed anew."""
    ops, hardware, first = ruled_case(seed)
    free = [replace(one, stream=None, device=None, group=None) for one in ops.ops]
    ops, rng = replace(ops, ops=free), random.Random(seed)
    devices = rng.choice([1, 1, 3])
    document = graph_to_json(ops)
    document["ops"] = [{"demand": {}} | one for one in document["ops"]]
    second = _plan(rng, document, {one.name: (rng.randrange(devices), rng.randrange(3)) for one in free})
    plans = [replace(one, request=Request(objective=objective)) for one in (first, plan_from_json(second, "plan"))]
    return [Playback(ops, hardware, one) for one in plans if check_plan(ops, hardware, one)]


@pytest.mark.parametrize("objective", ["latency", "throughput"])
def test_the_terms_add_up_exactly_by_cause_and_by_place(objective):
    used = set()
    for pair in (pair for seed in range(120) if len(pair := two_plans(seed, objective)) == 2):
        (found,) = differences(dict(zip("ab", pair, strict=True)))
        assert sum(found.terms_ns.values()) == found.behind_ns == pair[1].value_ns - pair[0].value_ns
        assert bool(found.blocks) == (objective == "latency")
        if found.blocks:
            lost_ns = sum(block.lost_ns for block in found.blocks)
            assert lost_ns == found.blocks[-1].lag_ns == found.behind_ns - found.terms_ns["stream_overhead"]
            place = {op: at for at, block in enumerate(blocks_of(pair[0].graph)) for op in block.ops}
            assert len(place) == len(pair[0].graph.ops)
            assert all(place[edge.source] <= place[edge.target] for edge in pair[0].graph.dependencies)
        used |= {term for term, ns in found.terms_ns.items() if ns}
    assert used == found.terms_ns.keys() <= difference.TERMS.keys()


def layered():
    """Three layers, each a fork and a join. One plan runs the forks of the first and last side by side; one, all."""
    ops, edges, last = [Op("stem", 1000)], [], "stem"
    for layer, ns in enumerate((2000, 7000, 3000)):
        left, right, join = (f"layers.{layer}/{name}" for name in ("left", "right", "join"))
        ops += [Op(left, 9000), Op(right, ns), Op(join, 1000)]
        edges += [Edge(last, left), Edge(last, right), Edge(left, join), Edge(right, join)]
        last = join

    def forked(*sides):
        aside = [f"layers.{layer}/right" for side in sides for layer in side]
        events = [Event(edge.source, edge.target) for edge in edges if {edge.source, edge.target} & {*aside}]
        streams = [
            [one.name for one in ops if one.name not in aside],
            *([f"layers.{at}/right" for at in side] for side in sides),
        ]
        return Plan(list(map(Stream, streams)), events)

    return Graph(ops, edges, hardware=replace(CHIP, stream_overhead_ns=500)), forked([0], [2]), forked([0, 1, 2])


def test_a_loss_is_found_in_its_layer_with_the_op_that_is_held_back(cli):
    for item, name in zip(layered(), ("graph.json", "slow.json", "fast.json"), strict=True):
        streamplan.save(item, name)
    command = "compare", "graph.json", "slow.json", "fast.json", "--methods", "single", "--work-limit", 1
    slow, single = json.loads(cli(*command, "--json").stdout)["differences"]
    assert (slow["method"], slow["against"], slow["behind_us"], single["behind_us"]) == (
        "slow.json",
        "fast.json",
        7.5,
        11.5,
    )
    assert {term: us for term, us in slow["terms_us"].items() if us} == {"ops_in_a_row": 7, "stream_overhead": 0.5}
    assert [(block["name"], block["lost_us"], block["late_op"]) for block in slow["blocks"]] == [
        ("before layers.0", 0, None),
        ("layers.0", 0, None),
        ("layers.1", 7, "layers.1/right"),
        ("layers.2", 0, None),
    ]
    assert "in 1 of 4 blocks; the worst is layers.1, with 7 us" in cli(*command).stdout


def test_queueing_off_the_critical_path_is_not_blamed():
    ops = graph([op("a", 100), op("b", 30, 3), op("c", 30, 3)])
    plans = {"queues": plan("a b c"), "in line": plan("ab c", "cb")}
    compared = streamplan.compare(ops, CHIP, methods=[], plans=plans)
    (found,) = compared.differences
    assert compared["queues"].queued_ns > compared["in line"].queued_ns
    assert (found.method, found.behind_ns, found.terms_ns["ops_in_a_row"]) == ("in line", 30, 30)
