"""Pipelines at the edges: slow backlogs, other speeds, the hardware's limits, and spent budgets."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import streamplan
from streamplan import Buffer, Flow, Hardware, InputError, Pipeline, Stage
from streamplan.heuristics.periodic import recurrence, timing
from streamplan.heuristics.periodic.recurrence import Arc, Recurrence
from streamplan.models.hardware import Device

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
CHAIN = Pipeline([Stage("a", 10), Stage("b", 5), Stage("c", 3)], buffers=[Buffer("a", ["b"]), Buffer("b", ["c"])])


def asked(pipeline, work_limit=200, **changes):
    return streamplan.pipeline(replace(pipeline, **changes), work_limit=work_limit)


def words(answer):
    return " ".join(block for _, blocks in answer.sections() for block in blocks if isinstance(block, str))


def hump(items):
    """Items queue for `b` until `d`, which is slower still, has filled its buffer and holds `a` back."""
    stages = Stage("a", 100), Stage("b", 101), Stage("c", 500, workers=5), Stage("d", 102)
    return Pipeline(stages, [Flow(*"ab"), Flow(*"bc")], [Buffer("a", ["d"], 3)], iterations=items, deadline_ns=740)


@pytest.mark.parametrize("items", [40, 53, 60, 400])
def test_the_slowest_item_may_be_in_the_middle_of_the_run(items):
    answer = asked(hump(items))
    graph, plan = answer.unrolled()
    timeline, spans = streamplan.check(graph, plan).timeline, {}
    for op, start, finish in zip(graph.ops, timeline.start_ns, timeline.finish_ns, strict=True):
        spans.setdefault(op.name[2:], []).extend((start, finish))
    assert answer.planned.worst_latency_ns == max(max(times) - min(times) for times in spans.values())
    assert answer.meets_deadline is (items == 40)


def test_a_backlog_that_is_too_slow_to_follow_proves_no_deadline(monkeypatch):
    assert asked(hump(10**9)).planned.worst_latency_is_exact
    monkeypatch.setattr(timing, "MAX_LATENCY_ARCS", 100)
    answer = asked(hump(10**9))
    assert answer.to_json()["meets_deadline"] is None and "others may take longer" in words(answer)


@pytest.mark.parametrize("seed", range(40))
def test_a_leap_lands_where_single_steps_do(seed):
    rng = random.Random(seed)
    size, rounds = rng.randint(1, 5), rng.choice([0, 1, 7, 300])
    pairs = [(at, at) for at in range(size)] + [(rng.randrange(size), rng.randrange(size)) for _ in range(size)]
    steps = Recurrence(size, [Arc(a, b, rng.randint(a >= b, 3), rng.randint(90, 99)) for a, b in pairs])
    rows = history = [np.array([rng.randrange(900) for _ in range(size)]) for _ in range(steps.reach)]
    for _ in range(rounds):
        rows = [*rows[1:], steps.step(rows)]
    assert np.array_equal(steps.advance(history, rounds), rows)


def test_a_run_that_has_settled_takes_no_matrix_power_however_long_and_wide(monkeypatch):
    monkeypatch.delattr(recurrence, "_product")
    stages = [Stage(f"s{at}", 5) for at in range(110)]
    buffers = [Buffer(f"s{at}", [f"s{at + 1}"], 4) for at in range(109)]
    found = asked(Pipeline(stages, buffers=buffers, iterations=10**6)).planned
    assert (found.makespan_ns, found.status) == (5 * (10**6 + 109), "optimal")


@pytest.mark.parametrize(("speed", "latency_ns"), [(2, 5 + 3 + 2), (0.5, 36)])
def test_a_devices_speed_does_not_change_when_items_arrive(speed, latency_ns):
    found = asked(CHAIN, arrival_ns=40, hardware=Hardware(devices={0: Device(speed)})).planned
    assert (found.period_ns, found.worst_latency_ns, found.makespan_ns) == (40, latency_ns, 99 * 40 + latency_ns)


def test_max_events_shortens_only_the_written_plan():
    answer = asked(CHAIN, hardware=Hardware(max_events=9))
    graph, plan = answer.unrolled()
    assert answer.planned.makespan_ns == 1008 and 3 <= len(graph.ops) < 300 and streamplan.check(graph, plan)


@pytest.mark.parametrize(("limit", "message"), [("max_streams", "need 3 streams"), ("max_events", "needs 2 events")])
def test_hardware_that_cannot_run_one_item_is_bad_input(limit, message):
    with pytest.raises(InputError, match=f"{message}, and {limit} is 1; let stages share a unit"):
        asked(CHAIN, hardware=Hardware(**{limit: 1}))


def test_the_advice_on_depth_starts_from_the_depth_that_was_given():
    wide = Pipeline([Stage("a", 1), Stage("b", 80, workers=8)], buffers=[Buffer("a", ["b"], 5)])
    assert "A depth of 6 still gains; try more with --dim depth=12." in words(asked(wide))
    assert "A depth of 13 gains nothing." in words(asked(wide.with_depth(12)))


def test_a_spent_limit_leaves_out_the_other_depths_and_claims_nothing_of_them():
    shared = [Stage(name, 3, unit) for name, unit in zip("abc", "uvu", strict=True)]
    answer = asked(CHAIN, work_limit=1, stages=shared)
    assert "left out other depths" in words(answer) and "gains nothing." not in words(answer)


@pytest.mark.parametrize("workers", [1, 16])
def test_with_no_work_left_for_the_solver_stages_still_overlap(workers):
    """One item at a time would take 120."""
    stages = [Stage(f"s{at}", 10, f"u{at % 3}" if workers == 1 else None, {"p": 1}, workers) for at in range(12)]
    flows = [Flow(f"s{at}", f"s{at + 1}") for at in range(11)]
    answer = asked(Pipeline(stages, flows, iterations=20), work_limit=1, hardware=Hardware(resources={"p": 4}))
    assert answer.planned.period_ns == (40 if workers == 1 else 30)
    assert streamplan.check(*answer.unrolled(), capacity="strict")


def test_solve_names_the_streams_that_many_units_need(cli):
    Path("p.json").write_text(json.dumps({"stages": [{"name": str(at), "duration_us": 1} for at in range(9)]}))
    assert "allow them with --streams 9" in cli("solve", "p.json", "--dim", "iterations=2", "--work-limit", "9").stderr


@pytest.mark.parametrize(("limit", "chunks"), [({"max_streams": 2}, 1), ({"max_events": 8}, 4)])
def test_chunk_counts_that_the_hardware_cannot_hold_are_left_out(limit, chunks):
    found = streamplan.pipeline(EXAMPLES / "experts.json", Hardware(**limit), work_limit=10**4).to_json()
    assert (found["chunks"], found["makespan_us"]) == (chunks, 370 + 10 * chunks + 360 / chunks)
    assert (found["status"], found["do_not_fit"]) == ("optimal", list(range(chunks + 1, 13)))
    with pytest.raises(InputError, match="6 chunks need more streams or events"):
        streamplan.pipeline(EXAMPLES / "experts.json", Hardware(**limit), dims={"chunks": 6})
