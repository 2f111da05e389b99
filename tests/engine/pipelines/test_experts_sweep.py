"""Chunked dispatch, compute and combine."""

import json
import random
from itertools import combinations
from pathlib import Path

import pytest

import streamplan
from streamplan import Hardware, InputError, Link, Plan, Stream
from streamplan.pipelines.experts.file import EXPERTS

EXAMPLE = Path(__file__).parents[3] / "docs" / "examples" / "experts.json"
COSTS = {"dispatch": {"token_us": 1}, "compute": {"token_us": 1}, "combine": {"token_us": 1}}


@pytest.fixture
def ask(tmp_path):
    def answer(hardware=None, dims=None, **fields):
        (path := tmp_path / "layer.json").write_text(json.dumps({"kind": "experts", **COSTS, **fields}))
        return streamplan.pipeline(path, hardware, dims=dims, work_limit=10**6)

    return answer


def test_the_example_matches_the_hand_calculation_and_is_best_inside_its_range():
    found = streamplan.pipeline(EXAMPLE, work_limit=10**6).to_json()
    totals = {row["chunks"]: row["makespan_us"] for row in found["sweep"]}
    assert list(totals) == list(range(1, 13))
    for chunks in (1, 2, 3, 4, 5, 6, 8, 9, 10, 12):
        assert totals[chunks] == 370 + 10 * chunks + 360 / chunks
    assert totals[7] == 491.5  # The first of seven chunks has 258 tokens, and the last 257.
    assert (found["chunks"], found["makespan_us"], found["status"]) == (6, 490, "optimal")
    assert (found["bottleneck"], found["rank_tokens"]) == ("rank 0", [1800, 1200, 1000, 800])
    assert (found["imbalance_us"], found["balanced"]["chunks"]) == (142, 5)


def test_the_better_placement_takes_what_was_promised(ask):
    document = json.loads(EXAMPLE.read_text())
    better = ask(**document).to_json()["better_placement"]
    assert ask(**document, placement=better["placement"]).to_json()["makespan_us"] == better["makespan_us"] == 372


def test_one_link_carries_both_directions(ask):
    one, two = (ask(expert_tokens=[12], chunks=4, links=links).to_json() for links in (1, 2))
    assert (one["makespan_us"], one["bottleneck"], one["status"]) == (24, "link", "optimal")
    assert two["makespan_us"] == (4 + 2) * 3


def test_one_chunk_in_flight_overlaps_nothing(ask):
    assert {row.makespan_ns for row in ask(expert_tokens=[12], in_flight=1).rows} == {36_000}


def test_a_rank_with_fewer_tokens_and_more_experts_can_be_the_slowest(ask):
    compute = {"token_us": 1, "expert_us": 10}
    found = ask(expert_tokens=[8, 2, 2, 1], placement=[0, 1, 1, 1], compute=compute, chunks=2).to_json()
    assert found["bottleneck"] == "rank 1"
    assert found["makespan_us"] == 4 + (3 + 30) + (2 + 20) + 4


def test_shares_lose_no_token(ask):
    assert ask(shares=[0.1, 0.2, 0, 0.3], tokens=10, top_k=2).to_json()["expert_tokens"] == [3, 7, 0, 10]


def test_the_chosen_hardware_sets_the_link_and_the_events(ask):
    hardware = Hardware(event_latency_ns=500, link=Link(2, 100))
    serial, halves = ask(hardware, expert_tokens=[4], dispatch={"token_bytes": 1000}, chunks=2).rows
    assert serial.makespan_ns == 2100 + 4000 + 4000
    assert halves.makespan_ns == 1100 + 500 + 2 * 2000 + 500 + 2000


@pytest.mark.parametrize("seed", range(25))
def test_no_order_on_one_link_is_faster_or_beats_the_bound(ask, seed):
    rng = random.Random(seed)
    costs = {step: {"fixed_us": rng.randrange(5), "token_us": rng.randrange(4)} for step in COSTS}
    costs["compute"]["expert_us"] = rng.randrange(6)
    best = ask(expert_tokens=[rng.randint(3, 9), *rng.choices(range(5), k=4)], ranks=2, links=1, chunks=3, **costs).best
    graph, plan = best.planned
    before = [[graph.index[edge.source] for edge in graph.edges if edge.target == op.name] for op in graph.ops]
    others, totals = [stream for stream in plan.streams if stream.ops[0].startswith("rank")], []
    for places in combinations(range(6), 3):
        turns = {True: iter(range(3)), False: iter(range(3))}
        link = [f"{'dispatch' if at in places else 'combine'}#{next(turns[at in places])}" for at in range(6)]
        lanes = [op.stream for op in graph.ops]
        events = [
            streamplan.Event(graph.ops[record].name, graph.ops[wait].name)
            for wait, earlier in enumerate(before)
            for record in earlier
            if lanes[record] != lanes[wait]
        ]
        if verdict := streamplan.check(graph, Plan([Stream(link), *others], events)):
            totals.append(verdict.makespan_ns)
    assert best.layer.quick_bound_ns(3) <= best.bound_ns <= best.makespan_ns == min(totals)


def test_a_spent_limit_leaves_the_most_promising_count_and_says_so():
    found = streamplan.pipeline(EXAMPLE, work_limit=1)
    assert (found.to_json()["chunks"], len(found.to_json()["not_simulated"])) == (6, 10)
    assert "left out 10 counts" in found.sections()[0].parts[1]


def test_a_best_count_at_the_end_of_the_range_is_pointed_out(cli):
    assert "try --dim max_chunks=12" in cli("pipeline", EXAMPLE, "--dim", "max_chunks=3").stdout


def test_a_pinned_count_is_written_as_a_plan_that_checks(cli):
    assert cli("pipeline", EXAMPLE, "--dim", "chunks=4", "-o", "plan.json").exit_code == 0
    assert json.loads(cli("check", "plan.graph.json", "plan.json", "--json").stdout)["makespan_us"] == 500


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "give the loads once"),
        ({"shares": [1], "expert_tokens": [1]}, "give the loads once"),
        ({"shares": [1, 2]}, '"tokens" is missing'),
        ({"shares": [1, -2], "tokens": 4}, "shares"),
        ({"expert_tokens": [0, 0]}, "are all 0"),
        ({"expert_tokens": []}, "number of experts is 0"),
        ({"expert_tokens": [1], "experts": 2}, "experts is 2"),
        ({"experts": 2, "tokens": 4, "top_k": 3}, "top_k is 3"),
        ({"expert_tokens": [1, 2], "placement": [0]}, "one for each expert"),
        ({"expert_tokens": [1, 2], "placement": [0, 2], "ranks": 2}, "rank of expert 1"),
        ({"expert_tokens": [3], "chunks": 4}, "more than 3 tokens"),
        ({"expert_tokens": [3], "links": 3}, "links is 3"),
        ({"expert_tokens": [3], "combine": {"token_bytes": 8}}, "no link with a bandwidth"),
        ({"expert_tokens": [3], "dims": {"chunk": 2}}, "chunks"),
        ({"expert_tokens": [3], "dims": {"chunks": 0}}, "chunks is 0"),
    ],
)
def test_bad_input_names_the_file_and_the_item(ask, fields, message):
    with pytest.raises(InputError, match=rf"layer\.json: .*{message}"):
        ask(**fields)


def test_the_schema_has_the_fields_of_the_example():
    assert json.loads(EXAMPLE.read_text()).keys() <= EXPERTS.schema()["properties"].keys()
