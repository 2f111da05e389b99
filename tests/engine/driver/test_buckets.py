import json
import random
from dataclasses import replace
from itertools import product

import pytest
from hand_plans import graph, op
from random_graphs import fork_join, random_case, some_rules, with_rules

import streamplan
from streamplan import Hardware, InputError, Mode, Op
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem

FREE = Hardware("free", {"aic": 4}, 0, 0)


def reshaped(a_graph, rng):
    """Other durations, and for some ops another demand or no modes."""

    def changed(one):
        factor = rng.uniform(0.3, 3)
        modes = [replace(mode, duration_ns=round(mode.duration_ns * factor)) for mode in one.modes]
        one = replace(one, duration_ns=round(one.duration_ns * factor), modes=modes)
        return replace(one, demand={"aic": rng.randint(0, 4)}, modes=()) if rng.random() < 0.2 else one

    return replace(a_graph, ops=[changed(one) for one in a_graph.ops])


def two_of_three_are_long():
    """On two streams each bucket wants another pair of ops apart, and no plan parts all three pairs."""
    return [graph([op(name, 1000 if name in pair else 10) for name in "abc"]) for pair in ("ab", "bc", "ac")]


@pytest.mark.parametrize(
    "options", [{}, {"capacity": "strict"}, {"capacity": "queue"}, {"target": "ge-pass"}, {"target": "torchair"}]
)
@pytest.mark.parametrize("seed", range(3))
def test_the_plan_is_valid_in_every_bucket_and_takes_what_the_rows_say(seed, options):
    first, hardware = with_rules(*random_case(seed, 14), some_rules(seed) if seed else (), seed)
    graphs = [first, *(reshaped(first, random.Random(seed + at)) for at in (10, 20))]
    shared = streamplan.solve_buckets(graphs, hardware, streams=3, work_limit=120, robust=seed == 1, **options)
    for one, row in zip(graphs, shared.rows, strict=True):
        verdict = streamplan.check(one, shared.plan)
        assert (verdict.reason, verdict.makespan_ns) == (None, row.shared_ns)
        assert streamplan.check(one, row.own_plan).makespan_ns == row.own_ns
        assert row.lower_bound_ns <= row.own_ns <= row.shared_ns


@pytest.mark.parametrize("seed", range(4))
def test_under_fixed_order_the_mean_is_the_least_of_all_assignments(seed):
    first, hardware = random_case(seed, 7, modes=0)
    graphs, weights = [first, reshaped(first, random.Random(seed))], (3, 1)
    problem = Problem.of(first, hardware, streamplan.Request(order="fixed"))
    plans = (with_data_events(problem, range(7), one).to_plan(problem) for one in product((0, 1), repeat=7))
    least = min(
        sum(
            weight * streamplan.check(one, plan, hardware).makespan_ns
            for one, weight in zip(graphs, weights, strict=True)
        )
        for plan in plans
    )
    shared = streamplan.solve_buckets(graphs, hardware, weights=weights, order="fixed", streams=2, work_limit=200)
    assert shared.mean_ns == pytest.approx(least / 4, abs=1)


@pytest.mark.parametrize("rare", range(3))
def test_the_rarest_bucket_gives_way_and_own_plans_pay_unless_it_is_very_rare(rare):
    for weight, pays in ((0.5, True), (0.01, False)):
        weights = [weight if at == rare else 1 for at in range(3)]
        shared = streamplan.solve_buckets(two_of_three_are_long(), FREE, weights=weights, streams=2, work_limit=100)
        assert [row.gain > 1.9 for row in shared.rows] == [at == rare for at in range(3)]
        assert shared.own_plans_pay == pays


def test_a_cap_on_cores_holds_in_a_bucket_that_needs_fewer():
    """Two wide ops are best on half the cores each. The narrow bucket has no such mode, but is within that cap."""
    wide = graph([Op(name, 1000, {"aic": 4}, [Mode(1100, {"aic": 2})], limit_rule="cap") for name in "ab"])
    narrow = graph([Op(name, 100, {"aic": 1}, limit_rule="cap") for name in "ab"])
    shared = streamplan.solve_buckets({"wide": wide, "narrow": narrow}, FREE, work_limit=100)
    assert [(row.name, row.shared_ns) for row in shared.rows] == [("wide", 1100), ("narrow", 100)]


def test_a_work_limit_gives_the_same_plan_on_any_number_of_workers():
    first, hardware = random_case(5, 25)
    graphs = [first, reshaped(first, random.Random(5))]
    one, two = (streamplan.solve_buckets(graphs, hardware, streams=3, work_limit=100, workers=n).plan for n in (1, 2))
    assert (one.streams, one.events, one.core_limits) == (two.streams, two.events, two.core_limits)


@pytest.mark.parametrize("ops", ["", "a"])
def test_a_graph_with_nothing_to_plan_has_a_plan(ops):
    assert streamplan.solve_buckets([graph(ops)] * 2, FREE, work_limit=10).gain == 1


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        (graph("abd", "ab"), {}, 'only one has the op "c"'),
        (graph("abc", "ac"), {}, 'only one has the edge "a" -> "b"'),
        (graph("cab", "ab"), {}, "in different orders"),
        (graph(["a", "b", op("c", stream="x")], "ab"), {}, 'op "c" differs in its stream'),
        (graph("abc", "ab"), {"weights": [1]}, "--weights has 1 for 2 buckets"),
        (graph("abc", "ab"), {"weights": [1, float("nan")]}, "not a number above 0"),
        (graph("abc", "ab"), {"within": 0.01}, "--within cannot apply"),
        (graph("abc", "ab"), {"devices": 2}, "--devices cannot apply"),
        (graph("abc", "ab"), {"target": "ge-option"}, "--for ge-option cannot apply"),
    ],
)
def test_buckets_that_cannot_share_a_plan_are_refused(second, options, message):
    with pytest.raises(InputError, match=message):
        streamplan.solve_buckets([graph("abc", "ab"), second], FREE, work_limit=10, **options)


def test_the_command_writes_a_plan_that_passes_in_each_bucket(cli):
    for name, duration_ns in (("short.json", 20_000), ("long.json", 90_000)):
        streamplan.save(fork_join(3, duration_ns), name)
    files = "short.json", "long.json"
    assert "Verdict: keep one plan" in cli("buckets", *files, "--work-limit", 100, "-o", "plan.json").stdout
    for name in files:
        checked = cli("check", name, "plan.json")
        assert (checked.exit_code, "warning" in checked.stderr) == (0, False)
    found = json.loads(cli("buckets", *files, "--work-limit", 100, "--weights", "75%,25%", "--json").stdout)
    assert [(row["name"], row["weight"]) for row in found["buckets"]] == [("short.json", 0.75), ("long.json", 0.25)]
    for wrong in (files[:1], (*files, "-o", files[1]), (files[0], "--bucket", "seq=x", "--bucket", "128")):
        assert cli("buckets", *wrong).exit_code == 2
