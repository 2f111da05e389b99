import json
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import pytest
from hand_plans import graph, op, plan
from playbacks import AWKWARD, CHIP, chain_of, random_playbacks, two_devices

from streamplan import save
from streamplan.analysis.playback import Playback
from streamplan.exporters.request import ExportRequest
from streamplan.exporters.trace import export


def records(playback):
    request = ExportRequest(playback.graph, playback.hardware, playback.plan, playback.verdict, Path("trace.json"))
    return json.loads(export(request))["traceEvents"]


def slices(trace, category):
    return [(item["name"], item["ts"], item.get("dur", 0)) for item in trace if item.get("cat") == category]


def bound(trace, longest_first):
    """The arrows that Perfetto would bind. Its later versions sort an instant's complete slices first, by length."""
    stacks, tails, arrows = defaultdict(list), {}, []
    timed = [item for item in trace if item["ph"] in "Xisf"]
    for item in sorted(timed, key=lambda item: (item["ts"], -item.get("dur", -1) * longest_first)):
        stack, now = stacks[item["tid"]], round(item["ts"] * 1000)
        if item["ph"] in "Xi":
            assert not stack or stack[-1][1] <= now, "slices overlap"
            stack.append((item["name"], now + round(item.get("dur", 0) * 1000)))
        elif item["ph"] == "s":
            tails[item["id"]] = stack[-1][0]
        else:
            assert item["bp"] == "e"
            arrows.append((tails.pop(item["id"]), stack[-1][0]))
    return sorted(arrows)


@pytest.mark.parametrize("longest_first", [False, True])
def test_every_arrow_binds_to_its_own_two_tasks(longest_first):
    for playback in chain_of(list("abcdef"), 2, 0), chain_of(list("abcdef"), 2, 1), *random_playbacks(150):
        pairs = [*playback.placement.events, *playback.transfer_arrows]
        assert bound(records(playback), longest_first) == sorted(tuple(map(playback.name, pair)) for pair in pairs)


def test_the_command_writes_devices_lanes_waits_and_counters(cli):
    playback = two_devices()
    for item, path in (playback.graph, "g.json"), (playback.hardware, "h.json"), (playback.plan, "p.json"):
        save(item, path)
    assert cli("export", "g.json", "p.json", "--hardware", "h.json", "--to", "trace", "-o", "t.json").exit_code == 0
    trace = json.loads(Path("t.json").read_text())["traceEvents"]
    assert [(item["pid"], item["args"]["name"]) for item in trace if item["ph"] == "M"] == [
        *((1, "device 0 (simulated)"), (2, "device 1 (simulated)")),
        *((1, "stream 0"), (1, "stream 1"), (1, "link 0 to 1"), (2, "stream 0")),
    ]
    assert slices(trace, "op") == [("a", 0, 0.1), ("b", 0.1, 0.1), ("c", 0.105, 0.03), ("d", 0.22, 0.18)]
    assert slices(trace, "wait") == [("wait for an event", 0, 0.105), ("wait for a transfer", 0, 0.22)]
    counters = defaultdict(list)
    for item in trace:
        if item["ph"] == "C":
            counters[item["pid"], item["name"]].append((item["ts"], *item["args"].values()))
    assert counters[1, "aic (of 4)"] == [(0, 4), (0.1, 2), (0.105, 3), (0.135, 2), (0.2, 0)]
    assert counters[1, "memory"] == [(0, 1000), (0.1, 1020), (0.22, 1000)]


def test_queueing_and_stream_overhead_show():
    hardware = replace(CHIP, stream_overhead_ns=7)
    trace = records(Playback(graph([op("a", aic=4), op("b", aic=4)]), hardware, plan("a b")))
    assert slices(trace, "wait") == [("wait for cores", 0, 0.01)]
    assert slices(trace, "overhead") == [("stream overhead", 0.02, 0.007)]


def test_many_ops_of_one_instant_are_spread_over_threads():
    trace = records(chain_of([f"op{at}" for at in range(250)], duration_ns=0))
    assert sorted(Counter(item["tid"] for item in trace if item.get("cat") == "op").values()) == [50, 100, 100]


def test_names_are_exact():
    assert [name for name, *_ in slices(records(chain_of(AWKWARD)), "op")] == AWKWARD
