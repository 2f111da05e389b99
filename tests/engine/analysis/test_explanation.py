"""Hand-worked, in ns. An event arrives 2 after its record and costs its op 1; an extra stream costs 5."""

import json
from dataclasses import replace
from itertools import chain, repeat

import networkx as nx
import pytest
from batches import EXAMPLES
from hand_plans import graph, op, plan
from random_plans import random_case

import streamplan
from streamplan.analysis.explanation import Effort, explain_playback, resolving
from streamplan.analysis.explanation.finding import TITLES
from streamplan.analysis.playback import Playback
from streamplan.api.explain import explain
from streamplan.formats.graph_json import graph_from_json
from streamplan.formats.hardware_json import hardware_from_json
from streamplan.formats.plan_json import plan_from_json
from streamplan.models.checker import check_plan
from streamplan.models.graph import Edge
from streamplan.models.hardware import Device, Hardware, Link
from streamplan.models.op import Mode
from streamplan.reporting.explanation import sections
from streamplan.reporting.explanation_json import to_json

CHIP = Hardware("chip", {"aic": 4}, event_latency_ns=2, event_wait_ns=1, stream_overhead_ns=5, link=Link(1))
DIAMOND = graph(["a", op("b", 30), op("c", 20), "d"], "ab ac bd cd"), plan("abd c", "ac cd")
FULL = graph([op("a", 100, 4), op("b", 100, 4)])
LATE = graph(["a", op("b", 30), op("c", 20)], "ac"), plan("ab c", "bc")
REDUNDANT = graph("abcd", "bc ad"), plan("ab cd", "bc ad")
SENT = graph("abc", [Edge("a", "b", 8)]), plan("ac | b", sends=[(0, 1, "ab")])
HALVES = graph([op(name, 200, 4, modes=[Mode(300, {"aic": 2})]) for name in "ab"])
LIMITED = HALVES, plan("a b", core_limits={name: {"aic": 2} for name in "ab"})


def explained(case, hardware=CHIP, **options):
    return explain(*case, hardware, **({"resolve": False} | options))


@pytest.mark.parametrize(
    ("case", "costs"),
    [
        (DIAMOND, {"overlap": -20, "synchronisation": 1, "stream_management": 5}),
        (LIMITED, {"overlap": -200, "core_limits": 100, "stream_management": 5}),
        ((FULL, plan("a b", "ab")), {"overlap": -100, "capacity_waits": 103, "stream_management": 5}),
        ((FULL, plan("a b")), {"overlap": -100, "queueing": 100, "stream_management": 5}),
        (LATE, {"overlap": -20, "synchronisation": 23, "stream_management": 5}),
        (SENT, {"overlap": -10, "transfers": 8}),
    ],
)
def test_each_cost_is_booked_to_its_own_term(case, costs):
    assert {rung.id: rung.cost_ns for rung in explained(case).account.rungs if rung.cost_ns} == costs


def test_a_slow_device_is_neither_lost_overlap_nor_contention():
    account = explained(SENT, replace(CHIP, devices={1: Device(0.5)})).account
    assert (account.overlap_ns, account.device_speeds_ns, account.transfers_ns, account.net_gain_ns) == (10, 10, 8, -8)


def test_a_period_is_explained_by_loads():
    found = explained(SENT, replace(CHIP, link=Link(0.25)), objective="throughput")
    assert (found.value_ns, found.account.overlap_ns, found.account.transfers_ns) == (32, 10, 12)
    assert found.limit.subject == "link 0 to 1"
    assert not found.op_speedups


def test_late_and_redundant_waits_are_named_and_priced():
    late, redundant = explained(LATE).waits, explained(REDUNDANT).waits
    assert ([(w.record, w.wait) for w in late.late], late.redundant, late.saved_ns) == ([("b", "c")], (), 23)
    assert ([(w.record, w.wait) for w in redundant.redundant], redundant.saved_ns) == ([("a", "d")], 1)


def test_a_wait_that_makes_room_for_a_later_op_is_not_late():
    case = graph([op("a", 100, 4), "b", op("c", 100, 4)], "bc"), plan("a bc", "ab")
    assert (explained(case).waits.capacity, explained(case).waits.late) == (1, ())


@pytest.mark.parametrize(
    ("case", "hardware", "kind"),
    [
        (DIAMOND, CHIP, "chain"),
        ((FULL, plan("a b")), CHIP, "pool"),
        (DIAMOND, replace(CHIP, event_latency_ns=50), "events"),
        (SENT, replace(CHIP, link=Link(0.01)), "link"),
        ((graph("abc"), plan("abc")), CHIP, "streams"),
        # No floor is near 400 and no op queues, yet a second stream would help only if b and c fitted together.
        ((graph([op("a", 200), op("b", 100, 4), op("c", 100, 4)], "ab ac"), plan("abc")), CHIP, "pool"),
        ((graph([op("a", 200), op("b", 100, 2), op("c", 100, 2)], "ab ac"), plan("abc")), CHIP, "streams"),
    ],
)
def test_the_limit_is_named(case, hardware, kind):
    assert explained(case, hardware).limit.kind == kind


def test_the_critical_path_follows_what_held_each_op_up():
    assert Playback(DIAMOND[0], CHIP, DIAMOND[1]).critical_path == [(0, "start", 0), (1, "data", 0), (3, "data", 1)]
    assert Playback(FULL, CHIP, plan("a b")).critical_path == [(0, "start", 0), (1, "cores", 0)]


def test_a_speed_up_saves_only_until_another_path_takes_over():
    saved = {one.name: one.saved_ns for one in explained(DIAMOND).op_speedups}
    assert saved == {"a": 5, "b": 5, "d": 5}  # b loses 15, but c's event arrives at 35.
    typed = graph([op(name, type="Add") for name in "ab"], "ab"), plan("ab")
    assert [(one.name, one.ops, one.saved_ns) for one in explained(typed).type_speedups] == [("Add", 2, 10)]


def test_a_change_is_not_credited_with_what_solving_again_gains():
    poor = graph([op("a", 100, 2), op("b", 100, 2)]), plan("ab")
    tried = explained(poor, resolve=True, work_limit=50).alternatives
    assert tried.control_ns == 105
    assert {one.id: one.gain_ns for one in tried.what_ifs} == {"free_events": 0, "double_aic": 0, "another_device": 5}
    tried = explained((FULL, plan("ab")), resolve=True, work_limit=50).alternatives
    assert [one.gain_ns for one in tried.what_ifs] == [0, 95, 100]


SIDE_BY_SIDE = graph([op("a", 100), op("b", 100)]), plan("a b")
CHAIN = graph("ab", "ab"), plan("a b", "ab")
SHOWS = {
    "baseline": (graph([op("a", timing="estimated")]), plan("a")),
    "parallelism": CHAIN,
    "events": LATE,
    "side-streams": CHAIN,
    "capacity": (FULL, plan("a b")),
    "hotspots": (FULL, plan("a b")),
    "stream-count": CHAIN,
    "gain": CHAIN,
    "no-speed-up": (graph([op("a", 5000), op("b", 6)]), plan("a b")),
    "regression": CHAIN,
    "queueing": (FULL, plan("a b")),
    "small-increment": SIDE_BY_SIDE,
    "stall": (graph("abcd"), plan("ab cd", "bc da")),
}


@pytest.mark.parametrize("check", TITLES)
def test_each_check_fires_on_one_graph_and_not_on_another(check):
    options = {"resolve": check in ("stream-count", "small-increment"), "work_limit": 50}
    assert explained(SHOWS[check], **options).finding(check).status == "found"
    healthy = LIMITED if check == "small-increment" else SIDE_BY_SIDE
    assert explained(healthy, **options).finding(check).status == "ok"


def test_advice_names_only_commands_and_flags_that_exist(cli):
    findings = [one for case in (*SHOWS.values(), LIMITED, SENT) for one in explained(case).findings]
    for command, *words in {tuple(one.advice.split()) for one in findings if one.advice}:
        listed = cli(command, "--help").stdout
        assert "Usage" in listed
        assert all(word in listed for word in words if word.startswith("--"))


def test_advice_is_never_refused_beside_the_options_of_the_plan():
    def queueing(**options):
        return explained((FULL, plan("a b", request=streamplan.Request(**options))))

    assert queueing(order="fixed").finding("capacity").advice == "solve --capacity windows --order free"
    for_ge = queueing(target="ge-pass")
    assert [for_ge.finding(check).advice for check in ("capacity", "queueing")] == [None, None]
    assert "--for ge-pass rules out" in for_ge.finding("capacity").evidence
    assert queueing(target="torch").finding("queueing").advice == "solve --estimate-modes"


def test_one_stream_is_advised_only_where_it_loses_nothing():
    gains_a_little = graph([op("a", 1000), op("b", 40)]), plan("a b")
    one_path = graph("ab", "ab"), plan("ab")
    found = [explained(case).finding("parallelism") for case in (CHAIN, gains_a_little, one_path)]
    assert [(one.status, one.advice) for one in found] == [("found", "solve --streams 1"), *[("found", None)] * 2]
    assert explained(one_path, resolve=True, work_limit=10).finding("small-increment").status == "skipped"


def test_a_faster_plan_from_any_re_solve_is_reported(monkeypatch):
    """Here the control is held to one stream, and only the article's method overlaps the two ops."""
    solve = resolving.Resolver.solve

    def held(self, hardware, **changes):
        return solve(self, hardware, **(changes if "method" in changes else changes | {"streams": 1}))

    monkeypatch.setattr(resolving.Resolver, "solve", held)
    found = explained((SIDE_BY_SIDE[0], plan("ab")), replace(CHIP, link=None), resolve=True, work_limit=10)
    assert (found.alternatives.control_ns, found.finding("stream-count").status) == (105, "found")
    assert found.finding("small-increment").evidence.endswith("which is slower")


def test_no_re_solve_begins_after_the_time_limit(monkeypatch):
    monkeypatch.setattr(resolving, "monotonic", chain([0, 0], repeat(9)).__next__)
    tried = explained(DIAMOND, resolve=True, time_limit_s=0.1).alternatives
    assert tried.control_ns is not None
    assert {one.reason for one in tried.what_ifs} == {"the time limit was used up"}


def test_a_broken_promise_of_order_leads_the_verdict():
    found = explained((graph("ab"), plan("ba", request=streamplan.Request(order="fixed"))))
    assert sections(found)[0].parts[0].startswith("The plan runs, but breaks its own promise")
    assert explained((graph("ab"), plan("ab", request=streamplan.Request(order="fixed")))).broken_promise is None


def test_a_fused_plan_is_explained_on_its_own_graph_and_names_both_baselines():
    given = EXAMPLES / "fusing.json"
    fused = streamplan.solve(given, fuse=True, fuse_launch_us=2, fuse_gb_s=100, streams="1-2", work_limit=30)
    found = explain(given, fused, resolve=False)
    assert (found.account.single_stream_ns, found.original_single_stream_ns) == (82_000, 90_000)
    assert "one stream took 90 us" in str(sections(found)[0])
    with pytest.warns(streamplan.StreamplanWarning, match="another graph"):
        mistaken = explain(given, replace(fused, graph=None))
    assert mistaken.finding("stall").advice == "explain PLAN.graph.json PLAN"


def test_a_stored_result_is_shown_only_while_it_matches():
    solved = streamplan.solve(DIAMOND[0], CHIP, method="greedy", work_limit=10)
    assert explained((DIAMOND[0], solved)).recorded_bound_ns == solved.result.lower_bound_ns
    forged = replace(solved, result=replace(solved.result, makespan_ns=1, single_stream_ns=9))
    found = explained((DIAMOND[0], forged))
    assert (found.recorded_bound_ns, found.account.single_stream_ns) == (None, 70)


@pytest.mark.parametrize("objective", ["latency", "throughput"])
def test_on_random_plans_everything_adds_up(objective):
    redundant = 0
    for seed in range(400):
        documents = random_case(seed, broken=False)
        ops, hardware = graph_from_json(documents[0], "g"), hardware_from_json(documents[1], "h")
        given = replace(plan_from_json(documents[2], "p"), request=streamplan.Request(objective=objective))
        if not check_plan(ops, hardware, given):
            continue
        playback = Playback(ops, hardware, given)
        found = explain_playback(playback, Effort(resolve=False))
        account, duration = found.account, playback.execution.duration_ns
        costs = account.synchronisation_ns + account.stream_management_ns + account.contention_ns
        net_ns = account.overlap_ns - costs - account.transfers_ns - account.device_speeds_ns
        assert net_ns == account.net_gain_ns == account.single_stream_ns - found.value_ns
        assert sum(duration[s.task] + s.gap_ns for s in playback.critical_path) == max(playback.timeline.finish_ns)
        assert all(floor.floor_ns <= found.value_ns for floor in found.floors)
        if found.critical_path:
            assert sum(part.time_ns for part in found.critical_path.parts) == found.value_ns
        order = nx.DiGraph((other, task) for task, row in enumerate(playback.execution.before) for other in row)
        implied = set(playback.placement.events) - set(nx.transitive_reduction(order).edges)
        assert {(ops.index[w.record], ops.index[w.wait]) for w in found.waits.redundant} == implied
        is_odd = any(rung.cost_ns < 0 for rung in account.rungs[1:])
        assert ("anomaly" in str(sections(found))) == is_odd
        json.dumps(to_json(found))
        redundant += len(implied)
    assert redundant


def test_the_command_prints_the_verdict_first_and_exits_with_1_on_a_deadlock(cli, tmp_path):
    paths = [str(tmp_path / name) for name in ("graph.json", "plan.json", "chip.json")]
    for item, path in zip((*DIAMOND, CHIP), paths, strict=True):
        streamplan.save(item, path)
    command = "explain", *paths[:2], "--hardware", paths[2], "--no-resolve"
    assert cli(*command).stdout.startswith("0.056 us simulated with 2 streams and 2 events")
    assert json.loads(cli(*command, "--json").stdout)["account"]["overlap_us"] == 0.02
    profile = tmp_path / "kernel_details.csv"
    profile.write_text("Name,Start Time(us),Duration(us)\na,0,1\nb,1,3\nc,1,2\nd,4,1\n")
    assert "drift" in json.loads(cli(*command, "--measured", str(profile), "--json").stdout)
    streamplan.save(plan("abd c", "ac dc cb"), paths[1])
    stalled = cli(*command)
    assert (stalled.exit_code, "deadlock" in stalled.stdout) == (1, True)


def test_on_unequal_devices_the_gain_and_another_device_count_from_the_devices_in_use():
    links = {(1, 2): Link(1), (2, 1): Link(1)}
    hardware = Hardware(devices={0: Device(speed=0.5)}, links=links, max_streams=1)
    pair = streamplan.Graph([streamplan.Op(name, 100) for name in "ab"])
    solved = streamplan.solve(pair, hardware, work_limit=20)
    found = explain(pair, solved, work_limit=60)
    assert found.account.single_stream_ns == solved.result.single_stream_ns == 200
    assert found.alternatives.what_ifs[-1].resolved_ns == 100
