"""Every wait has its true cause, under all the execution rules."""

import json
from collections import Counter
from dataclasses import replace
from typing import get_args

import pytest
from hand_plans import graph, op, plan
from playbacks import CHIP, ruled_playbacks

import streamplan
from streamplan import Channel, Edge, Link
from streamplan.analysis.causes import Kind
from streamplan.analysis.playback import Playback
from streamplan.models import overlap

PLANS = 700


@pytest.fixture(scope="module")
def playbacks():
    return list(ruled_playbacks(PLANS))


def running(playback, device, time_ns):
    start, finish = playback.timeline.start_ns, playback.timeline.finish_ns
    homes = enumerate(playback.placement.device_of)
    return [op for op, home in homes if home == device and start[op] <= time_ns < finish[op]]


def launched_ns(playback, op):
    """When the host has launched an op, worked out from the rules."""
    clock_ns, hardware, placement = 0, playback.hardware, playback.placement
    for at in (at for at in playback.graph.order if placement.device_of[at] == placement.device_of[op]):
        own = playback.graph.ops[at]
        clock_ns += hardware.launch_ns * bool(placement.duration_ns[at]) if own.launch_ns is None else own.launch_ns
        if at == op:
            return clock_ns
        if own.sync:
            clock_ns = playback.timeline.finish_ns[at]
    raise AssertionError


def assert_released(playback, op):
    """The cause is what it is said to be, its costs are the hardware's, and they lead from its end to the op."""
    cause, hardware, placement = playback.causes.release(op), playback.hardware, playback.placement
    other, finish = cause.task, playback.timeline.finish_ns
    is_edge = any((other, op) == edge[:2] for edge in placement.dependencies)
    stream = placement.streams[placement.stream_of[op]]
    in_line, by_event = stream[: stream.index(op)][-1:] == [other], (other, op) in placement.events
    follows = cause.kind in ("data", "stream", "event")
    assert {
        "start": other is None and stream[0] == op,
        "data": is_edge and (in_line or by_event),
        "stream": in_line and not is_edge,
        "event": by_event and not is_edge,
        "transfer": (other, op) in playback.transfer_arrows,
        "host": other is None or (other < len(playback.graph.ops) and playback.graph.ops[other].sync),
    }[cause.kind]
    assert cause.at_ns == (launched_ns(playback, op) if cause.kind == "host" else 0 if other is None else finish[other])
    assert cause.gap_ns == (hardware.kernel_gap_ns if follows and placement.duration_ns[other] else 0)
    waits = sum(wait == op for _, wait in placement.events)
    assert cause.events_ns == waits * hardware.event_wait_ns + (follows and by_event) * hardware.event_latency_ns
    cost_ns, ready_ns = cause.gap_ns + cause.events_ns, playback.timeline.ready_ns[op]
    assert cause.at_ns + cost_ns + cause.slowed_ns == ready_ns
    if clock := playback.causes.holding.clocks.get(placement.device_of[op]):
        assert clock.tick(cause.at_ns) + cost_ns == clock.tick(ready_ns)
        assert 0 <= cause.slowed_ns <= 1 + (cost_ns + 1) * hardware.overlap_slowdown * (playback.verdict.streams - 1)
    else:
        assert cause.slowed_ns == 0


def assert_queued(playback, op):
    """The pool was short until the op started, and the named holder ended just then."""
    cause, start_ns, placement = playback.causes.of(op), playback.timeline.start_ns[op], playback.placement
    pool, device = cause.subject, placement.device_of[op]
    assert (cause.kind, playback.timeline.finish_ns[cause.task], cause.at_ns) == ("cores", start_ns, start_ns)
    holders = [other for other in running(playback, device, start_ns - 1) if pool in placement.demand[other]]
    needed = 1 if pool in playback.hardware.shared_pools else placement.demand[op][pool]
    assert sum(placement.demand[other][pool] for other in holders) + needed > playback.hardware.resources[pool]
    assert cause.task in holders
    assert sorted(dict(playback.causes.holding.holders(device, pool, start_ns - 1))) == holders


def assert_sent(playback, task):
    cause, timeline, ops = playback.causes.of(task), playback.timeline, len(playback.graph.ops)
    sends, start_ns = playback.execution.sends, playback.timeline.start_ns[task]
    assert cause.at_ns == start_ns
    if cause.kind in ("data", "link"):
        assert cause.task in playback.execution.before[task] and timeline.finish_ns[cause.task] == start_ns
        assert (cause.kind == "data") == (cause.task < ops)
        return
    own, other = sends.each[task - ops], sends.each[cause.task - ops]
    if cause.kind == "sender":
        assert own.sender == other.sender and start_ns <= timeline.start_ns[cause.task] + other.launch_ns
    else:
        assert timeline.start_ns[cause.task] + other.launch_ns + other.wire_ns == start_ns + own.launch_ns
        assert cause.subject in {sends.gates[gate].title for gate in {*own.gates} & {*other.gates}}


def test_the_named_cause_of_every_task_ends_when_it_starts_but_for_the_stated_costs(playbacks):
    seen = Counter()
    for playback in playbacks:
        timeline = playback.timeline
        for task in range(len(timeline.start_ns)):
            cause = playback.causes.of(task)
            seen.update([cause.kind, *["slowed"] * bool(cause.slowed_ns)])
            if task >= len(playback.graph.ops):
                assert_sent(playback, task)
                continue
            assert_released(playback, task)
            if timeline.start_ns[task] > timeline.ready_ns[task]:
                assert_queued(playback, task)
            else:
                assert cause == playback.causes.release(task)
        taken = (timeline.finish_ns[at] - timeline.start_ns[at] + gap for at, _, gap in playback.critical_path)
        assert sum(taken) == max(timeline.finish_ns)
    assert min(seen[kind] for kind in (*get_args(Kind), "slowed")) >= 3, seen


def test_the_holders_of_a_shared_pool_are_those_inside_the_simulator(playbacks, monkeypatch):
    short, share_out, held = 0, overlap.Overlapping._share_out, {}

    def watched(self, device, now_ns):
        share_out(self, device, now_ns)
        number = next(number for number, one in self.devices.items() if one is device)
        held[number, now_ns] = {op: dict(run.held) for op, run in device.running.items()}

    monkeypatch.setattr(overlap.Overlapping, "_share_out", watched)
    for playback in (playback for playback in playbacks if playback.hardware.shared_pools):
        held.clear()
        overlap.Overlapping(playback.execution, None).run()
        short += len(playback.causes.holding.shares)
        for (device, now_ns), ops in held.items():
            for pool in playback.hardware.resources:
                expected = {op: units[pool] for op, units in ops.items() if pool in units}
                assert dict(playback.causes.holding.holders(device, pool, now_ns)) == expected
                steps = [units for at_ns, units in playback.pool_use.get((device, pool), ()) if at_ns <= now_ns]
                assert sum(steps[-1:]) == sum(expected.values())
    assert short > 20


def chain(case, name, hardware=CHIP):
    found = streamplan.explain(*case, hardware, op=name, resolve=False).chain
    return [(wait.task.name, wait.kind, wait.subject, wait.late_ns) for wait in found]


def test_an_op_is_held_by_its_stream_and_not_by_an_event_that_is_long_past():
    case = graph([op("a", 10), op("b", 30), "c"], "ac"), plan("a bc", "ac")
    assert chain(case, "c") == [("c", "stream", "", 20), ("b", "start", "", 0)]


@pytest.mark.parametrize(("cores", "pool"), [(3, "aic"), (2, "")])
def test_an_ordering_event_names_the_pool_that_was_short(cores, pool):
    assert chain((graph([op("a", 10, 2), op("b", 10, cores)]), plan("a b", "ab")), "b")[0] == ("b", "event", pool, 10)


def test_a_stream_says_when_another_would_not_have_helped():
    assert chain((graph([op("a", 10, 3), op("b", 10, 2)]), plan("ab")), "b")[0] == ("b", "stream", "aic", 10)


def test_a_transfer_names_its_tensor_and_the_channel_that_it_waited_for():
    sent = graph("abc", [Edge("a", "b", 100, "k"), Edge("a", "c", 50)])
    hardware = replace(CHIP, link=Link(1, 7), channels=[Channel("port", 1)])
    assert chain((sent, plan("a | b | c", sends=[(0, 1, "ab"), (0, 2, "ac")])), "c", hardware) == [
        ("c", "transfer", "", 157),
        ("transfer 1: a to device 2 (50 B)", "channel", "the port out of device 0", 100),
        ("transfer 0: a:k to device 1 (100 B)", "data", "", 0),
        ("a", "start", "", 0),
    ]


def test_the_slow_down_can_change_which_op_releases_another():
    """a's event takes 20 ticks, which last 40 ns while b and c overlap, so it arrives after b has ended."""
    hardware = replace(CHIP, event_latency_ns=20, overlap_slowdown=1)
    playback = Playback(graph([op("a", 1), op("b", 15), op("c", 99), "d"], "ad"), hardware, plan("a bd c", "ad"))
    assert playback.timeline.finish_ns[0] + 20 < playback.timeline.finish_ns[1]
    assert playback.causes.of(3)[:2] == ("data", 0)


def test_the_command_ranks_late_ops_and_follows_one(cli):
    ops = graph([op("a", 40, 2), op("b", 30, 2), op("c", 50, 3), op("d", 5)])
    for item, name in ((replace(ops, hardware=CHIP), "graph.json"), (plan("a bd c"), "plan.json")):
        streamplan.save(item, name)
    command = "explain", "graph.json", "plan.json", "--no-resolve"
    late = json.loads(cli(*command, "--json").stdout)["late_ops"]
    assert [(one["name"], one["late_us"], one["kind"], one["released_by"], one["critical"]) for one in late] == [
        ("c", 0.04, "cores", "a", True),
        ("d", 0.03, "stream", "b", False),
    ]
    assert "== Late ops ==" in cli(*command).stdout
    rows = [line.split() for line in cli(*command, "--op", "c").stdout.splitlines()[-2:]]
    assert [row[:6] for row in rows] == [
        ["c", "0.040", "0.000", "aic", "cores", "a"],
        ["a", *["0.000"] * 2, "nothing", "-", "0.000"],
    ]
    with pytest.raises(streamplan.InputError, match='no op "e"'):
        streamplan.explain("graph.json", "plan.json", op="e")
