"""Users' constraints in the graph file, and in the checker."""

import json
import random
from dataclasses import replace

import pytest
from brute_force import keeps
from brute_force_devices import plans_with
from constrained_cases import constrained_case

import streamplan as sp
from streamplan import Constraint, Edge, Event, Graph, Hardware, InputError, Link, Op, Plan, Stream, Transfer
from streamplan.models.checker import check_plan

OPS = [Op("a", 1000), Op("b", 3000), Op("c", 1000)]
SIDE_BY_SIDE = Plan([Stream(["a"]), Stream(["b", "c"])])


def _file(tmp_path, constraints):
    ops = [{"name": name, "duration_us": 1} for name in ("load", "norm")]
    (path := tmp_path / "graph.json").write_text(json.dumps({"ops": ops, "constraints": constraints}))
    return path


def test_constraints_survive_a_file_and_networkx_and_change_the_hash(tmp_path):
    given = [{"order": ["norm", "load"]}, {"deadline": ["load"], "by_us": 2.5}]
    graph = sp.load_graph(_file(tmp_path, given))
    assert graph.constraints == (Constraint("order", ["norm", "load"]), Constraint("deadline", ["load"], 2500))
    sp.save(graph, tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["constraints"] == given
    assert sp.from_networkx(sp.to_networkx(graph)).constraints == graph.constraints
    assert len({graph.digest, graph.untimed().digest, replace(graph, constraints=()).digest}) == 3


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"same_streams": ["load", "norm"]}, 'did you mean "same_stream"'),
        ({"same_stream": ["load", "nrom"]}, 'unknown op "nrom"; did you mean "norm"'),
        ({"same_stream": ["load"]}, "too few ops; give it 2 or more"),
        ({"same_stream": "load"}, "give a list"),
        ({"order": ["load", "load"]}, 'names "load" twice'),
        ({"order": ["load", "norm"], "no_overlap": ["load", "norm"]}, "an object of its own"),
        ({"order": ["load", "norm"], "by_us": 1}, "as only a deadline may"),
        ({"deadline": ["load"]}, 'lacks the field "by_us"'),
        ({"deadline": ["load"], "by_us": -1}, "finite number of microseconds"),
        ({}, r"constraints\[0\] has no kind"),
        (["load", "norm"], "give an object"),
    ],
)
def test_a_bad_constraint_gets_one_line(tmp_path, constraint, message):
    with pytest.raises(InputError, match=message) as caught:
        sp.load_graph(_file(tmp_path, [constraint]))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("constraint", "reason"),
    [
        (Constraint("same_stream", ["b", "c"]), None),
        (Constraint("same_stream", ["a", "c"]), '"a" is on stream 0, and "c" on 1'),
        (Constraint("different_streams", ["a", "b", "c"]), '"b" and "c" are both on stream 1'),
        (Constraint("different_devices", ["a", "b"]), "both on device 0"),
        (Constraint("order", ["b", "c"]), None),
        (Constraint("order", ["a", "c"]), 'nothing makes "c" wait for "a"'),
        (Constraint("no_overlap", ["a", "c"]), None),
        (Constraint("no_overlap", ["a", "b"]), '"b" starts at 0 us, while "a" runs'),
        (Constraint("deadline", ["a", "c"], 4000), None),
        (Constraint("deadline", ["a", "c"], 3999), '"c" finishes at 4 us'),
    ],
)
def test_the_checker_names_the_ops_that_break_a_constraint(constraint, reason):
    verdict = check_plan(Graph(OPS, constraints=[constraint]), Hardware(), SIDE_BY_SIDE)
    assert verdict.valid if reason is None else reason in verdict.reason


def test_under_strict_capacity_ops_that_may_not_overlap_must_be_ordered():
    graph = Graph(OPS, constraints=[Constraint("no_overlap", ["a", "c"])])
    assert not check_plan(graph, Hardware(), SIDE_BY_SIDE, capacity="strict")
    assert check_plan(graph, Hardware(), replace(SIDE_BY_SIDE, events=[Event("a", "c")]), capacity="strict")


def test_between_devices_only_the_edges_give_an_order():
    plan = Plan([Stream(["a", "b"], 0), Stream(["c"], 1)], transfers=[Transfer(0, 1, [("b", "c")])])

    def verdict(*edges):
        graph = Graph(OPS, [Edge("b", "c"), *edges], constraints=[Constraint("order", ["a", "c"])])
        return check_plan(graph, Hardware(link=Link(1)), plan)

    assert "no edges order them" in verdict().reason
    assert verdict(Edge("a", "b"))


def test_the_checker_agrees_with_the_manuals_words_on_random_plans_for_two_devices():
    outcomes = set()
    for seed in range(150):
        graph, hardware, _ = constrained_case(seed, "same_device")
        graph, rng = replace(graph, constraints=graph.constraints[-1:]), random.Random(seed)
        for plan in list(plans_with(graph, {op.name: rng.randrange(2) for op in graph.ops}))[:6]:
            if timeline := check_plan(replace(graph, constraints=()), hardware, plan).timeline:
                is_kept = keeps(graph.constraints[0], graph, plan, timeline)
                assert check_plan(graph, hardware, plan).valid == is_kept, seed
                outcomes.add((graph.constraints[0].kind, is_kept))
    assert len(outcomes) >= 13
