import importlib
import pickle
import re
from pathlib import Path

import networkx as nx
import pytest

import streamplan
from streamplan.formats.graph_json import graph_to_json
from streamplan.formats.json_text import dump_json
from streamplan.models import limits
from streamplan.models.errors import InputError, suggestion
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Device, Hardware, Link
from streamplan.models.op import Mode, Op
from streamplan.models.request import Request

PAGE = Path(__file__).parents[2] / "docs/reference/limits.md"
STATED = re.findall(r"^\| .* \| (.*) \| `([\w.]+)` \|$", PAGE.read_text(), re.MULTILINE)
SOLVES = [{"streams": 2}, {"streams": 2, "devices": 2}, {"devices": 2, "objective": "throughput"}]


def number(text):
    base, power, less, unit = re.fullmatch(r"([\d,]+)(?:\^(\d+))?( - 1)?(?: (MiB|GiB))?", text).groups()
    return int(base.replace(",", "")) ** int(power or 1) * {None: 1, "MiB": 2**20, "GiB": 2**30}[unit] - bool(less)


def tree(count=6, size_bytes=1000, **fields):
    ops = [Op(f"o{at}", 1000 + at, {"c": 2}, **fields) for at in range(count)]
    return Graph(ops, [Edge(f"o{(at - 1) // 2}", f"o{at}", size_bytes) for at in range(1, count)])


def chip(**fields):
    return Hardware(**{"resources": {"c": 4}, "link": Link(10), **fields})


@pytest.mark.parametrize(("text", "constant"), STATED)
def test_the_page_states_the_codes_value(text, constant):
    module, _, name = constant.rpartition(".")
    assert getattr(importlib.import_module(f"streamplan.{module or 'models.limits'}"), name) == number(text)


def test_the_page_states_every_limit():
    assert {name for name in vars(limits) if name.isupper()} == {name for _, name in STATED if "." not in name}


def test_a_graph_may_reach_the_limits_but_not_pass_them(monkeypatch):
    monkeypatch.setattr(limits, "MAX_OPS", 6)
    monkeypatch.setattr(limits, "MAX_EDGES", 5)
    graph = tree()
    with pytest.raises(InputError, match="more than 6 ops"):
        tree(7)
    with pytest.raises(InputError, match="more than 5 edges"):
        Graph(graph.ops, [*graph.edges, Edge("o0", "o5")])


def test_a_sweep_may_reach_the_limit_but_not_pass_it():
    assert len(Request(streams="1-256", devices="1-256").streams) == 256
    with pytest.raises(InputError, match="65,792 rows"):
        Request(streams="1-257", devices="1-256")


@pytest.mark.parametrize("size", [2**63, 10**5000], ids=["just past", "too long to print"])
def test_a_size_past_64_bits_is_refused(size):
    for fields in ({"size_bytes": size}, {"weight_bytes": size}, {"state_bytes": size}, {"weights": {"w": size}}):
        with pytest.raises(InputError, match=f"give at most {2**63 - 1}$"):
            tree(**fields)


@pytest.mark.parametrize(
    ("graph", "hardware", "message"),
    [
        (tree(), chip(devices={1: Device(1e-300)}), "on device 1 .* check its speed"),
        (tree(101, modes=[Mode(10**15, {"c": 1})]), chip(), "slowest modes"),
        (tree(101), chip(event_latency_ns=10**15), "costs of events"),
        (tree(device=2**63 - 1), chip(), "65535"),
    ],
)
def test_a_problem_that_could_overflow_is_refused(graph, hardware, message):
    with pytest.raises(InputError, match=message):
        streamplan.solve(graph, hardware=hardware, work_limit=10)


@pytest.mark.parametrize("options", SOLVES)
@pytest.mark.parametrize(
    ("graph", "hardware"),
    [
        (tree(20, 2**63 - 1, weight_bytes=2**63 - 1), chip()),
        (tree(20), chip(devices={0: Device(1e-12), 1: Device(1e-12)})),
        (tree(20), chip(link=Link(1e-300, 10**15))),
        (tree(100, modes=[Mode(10**15, {"c": 1})]), chip()),
        (tree(20), chip(event_latency_ns=10**15, event_wait_ns=10**15, stream_overhead_ns=10**15)),
        (tree(), chip(device_count=2**63 - 1, max_streams=2**63 - 1, max_events=2**63 - 1)),
    ],
    ids=["bytes", "speed", "link", "modes", "events", "counts"],
)
def test_the_largest_numbers_give_a_plan_between_its_bound_and_one_stream(graph, hardware, options):
    result = streamplan.solve(graph, hardware=hardware, work_limit=20, workers=1, **options).result
    assert 0 < result.lower_bound_ns <= (result.period_ns or result.makespan_ns) <= result.single_stream_ns


def test_meta_at_the_limit_of_nesting_is_saved_read_and_pickled(tmp_path):
    meta = 1
    for level in range(limits.MAX_NESTING):
        meta = [meta] if level % 2 else {"inner": meta}
    (tmp_path / "g.json").write_bytes(dump_json(graph_to_json(Graph([Op("a", 1, meta=meta)], meta=meta))))
    graph = pickle.loads(pickle.dumps(streamplan.load_graph(tmp_path / "g.json")))
    assert graph.meta == graph.ops[0].meta == meta


def test_a_slip_is_found_among_very_many_names():
    names = [f"layers.{at}/attention" for at in range(20_000)]
    assert suggestion("layers.19876/atention", names, "") == 'did you mean "layers.19876/attention"?'


def test_a_deeply_nested_attribute_of_a_networkx_graph_is_bad_input():
    graph, demand = nx.DiGraph(), 1
    for _ in range(5000):
        demand = [demand]
    graph.add_node("a", duration_us=1, demand=demand)
    with pytest.raises(InputError, match='op "a": demand'):
        streamplan.from_networkx(graph)
