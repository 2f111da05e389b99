"""Plans to draw."""

import random
from dataclasses import replace
from itertools import pairwise

from hand_plans import graph, op, plan
from random_graphs import RULES, with_rules
from random_plans import random_case

from streamplan.analysis.playback import Playback
from streamplan.formats.graph_json import graph_from_json
from streamplan.formats.hardware_json import hardware_from_json
from streamplan.formats.plan_json import plan_from_json
from streamplan.models.channels import Channel
from streamplan.models.checker import check_plan
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware, Link
from streamplan.models.op import Op
from streamplan.models.plan import Event, Plan, Stream

CHIP = Hardware("chip", {"aic": 4}, link=Link(1))
AWKWARD = [
    "</script><img src=x onerror=alert(1)>",
    "$x^2$ and $\\frac$",
    'say "hi" &amp; \\N',
    "two\nlines",
    "conv:0",
    "<b>bold</b>",
    "node",
    "注意力/查询",
]


def two_devices():
    """a 0-100 and b 100-200 on one stream; c 105-135 after an event; 20 bytes sent 200-220; d 220-400 on device 1."""
    ops = [op("a", 100, 4, weight_bytes=1000), op("b", 100, 2), op("c", 30, 1), op("d", 180, 4)]
    edges = [Edge("a", "b"), Edge("a", "c"), Edge("b", "d", 20)]
    return Playback(graph(ops, edges), replace(CHIP, event_latency_ns=5), plan("ab c | d", "ac", [(0, 1, "bd")]))


def chain_of(names, streams=1, duration_ns=1000):
    """A chain that is dealt out to the streams in turn."""
    pairs = list(pairwise(names))
    ops = [Op(name, duration_ns, {"aic": 1 + at % 4}) for at, name in enumerate(names)]
    dealt = Plan([Stream(names[at::streams]) for at in range(streams)], [Event(*p) for p in pairs if streams > 1])
    return Playback(Graph(ops, [Edge(*pair) for pair in pairs]), CHIP, dealt)


def random_playbacks(count):
    for seed in range(count):
        a_graph, hardware, a_plan, _ = random_case(seed, 14, broken=False)
        case = graph_from_json(a_graph, "graph"), hardware_from_json(hardware, "chip"), plan_from_json(a_plan, "plan")
        if check_plan(*case):
            yield Playback(*case)


def ruled_case(seed, most_ops=18):
    """A random graph, hardware and plan under any of the execution rules, shared channels among them."""
    a_graph, hardware, a_plan, _ = random_case(seed, most_ops, broken=False)
    rng = random.Random(f"channels {seed}")
    for link in (hardware["link"], *hardware["links"]):
        link["launch_us"] = rng.choice([0, 1, 9])
    channels = [Channel("port", rng.choice([0.3, 1, 30])), Channel("switch", 0.7, groups=[[0, 1]])]
    hardware = replace(hardware_from_json(hardware, "chip"), channels=rng.sample(channels, rng.randint(0, 2)))
    rules = rng.sample(RULES, rng.randint(0, len(RULES)))
    return *with_rules(graph_from_json(a_graph, "graph"), hardware, rules, seed), plan_from_json(a_plan, "plan")


def ruled_playbacks(count):
    return (Playback(*case) for case in map(ruled_case, range(count)) if check_plan(*case))
