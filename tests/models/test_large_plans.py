import random
from collections import Counter
from dataclasses import replace

from random_plans import random_case

from streamplan.formats.graph_json import graph_from_json
from streamplan.formats.hardware_json import hardware_from_json
from streamplan.formats.plan_json import plan_from_json
from streamplan.models import checker
from streamplan.models.checker import check_plan
from streamplan.models.hardware import Device
from streamplan.models.large_plans import simulate_large


def cases(count):
    """Random plans for one device, valid and broken, under each of the rules that the compiled loop has."""
    for seed in range(count):
        graph, hardware, plan, _ = random_case(seed, most_ops=40 if seed % 5 == 0 else 10)
        if len({stream.get("device", 0) for stream in plan["streams"]}) > 1:
            continue
        rng = random.Random(seed)
        for op in graph["ops"]:
            op["streamless"] = rng.random() < 0.3
        rules = {
            "kernel_gap_ns": rng.choice([0, 0, 1, 1000]),
            "overlap_slowdown": rng.choice([0, 0, 0.25]),
            "devices": rng.choice([{}, {}, {0: Device(speed=0.7)}]),
        }
        hardware = replace(hardware_from_json(hardware, "chip"), **rules)
        yield seed, graph_from_json(graph, "graph"), hardware, plan_from_json(plan, "plan")


def test_the_compiled_loop_takes_just_the_valid_plans_and_gives_the_same_times():
    seen = Counter()
    for seed, *case in cases(2500):
        verdict, found = check_plan(*case), simulate_large(*case)
        assert found == ((verdict.timeline, verdict.streams, verdict.events) if verdict else None), seed
        seen[verdict.valid, verdict.queued_ns > 0] += 1
    assert min(seen.values()) > 50
    assert len(seen) == 3


def test_a_large_plan_gets_the_verdict_and_the_reason_of_a_small_one(monkeypatch):
    for seed, graph, hardware, plan in cases(400):
        hardware = replace(hardware, shared_pools=list(hardware.resources)[: seed % 3], launch_ns=700 * (seed % 4 == 0))
        for promise in ({}, {"capacity": "windows"}, {"order": "fixed"}, {"with_usage": True}):
            verdicts = []
            for fewest in (0, 100):
                monkeypatch.setattr(checker, "COMPILED_OPS", fewest)
                verdicts.append((verdict := check_plan(graph, hardware, plan, **promise), verdict.timeline))
            assert verdicts[0] == verdicts[1], seed
