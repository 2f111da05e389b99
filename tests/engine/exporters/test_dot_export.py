import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hand_plans import graph, plan
from playbacks import AWKWARD, CHIP, chain_of, random_playbacks, two_devices

from streamplan import load_graph
from streamplan.analysis.playback import Playback
from streamplan.api.export import export
from streamplan.models.errors import StreamplanWarning
from streamplan.reporting.drawing import CRITICAL, shown

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
UNSPELLABLE = ["end\\", "end\\\\", 'a\\"]; b [x="', "a\\\nb", "nul\0", "\\n"]


@pytest.fixture
def written(tmp_path):
    def write(playback):
        export(playback.graph, playback.plan, "dot", tmp_path / "plan.dot", hardware=playback.hardware)
        return Path(tmp_path / "plan.dot")

    return write


def graphviz(path, kind):
    done = subprocess.run(["dot", f"-T{kind}", path], capture_output=True, check=True)
    assert not done.stderr
    return done.stdout


@needs_graphviz
def test_graphviz_sees_clusters_streams_events_transfers_and_the_critical_path(written):
    drawing = json.loads(graphviz(written(two_devices()), "json"))
    items = drawing["objects"]
    nodes = {item["name"]: item for item in items if "nodes" not in item}
    clusters = {item["label"]: [items[at]["name"] for at in item["nodes"]] for item in items if "nodes" in item}
    edges = {items[edge["tail"]]["name"] + items[edge["head"]]["name"]: edge for edge in drawing["edges"]}
    assert clusters == {"device 0": list("abc"), "device 1": ["d"]} and "0.4 us simulated" in drawing["label"]
    assert nodes["a"]["fillcolor"] == nodes["b"]["fillcolor"] != nodes["c"]["fillcolor"]
    assert [name for name, item in (nodes | edges).items() if item["color"] == CRITICAL] == ["a", "b", "d", "ab", "bd"]
    assert [name for name, edge in edges.items() if edge.get("style") == "dashed"] == ["bd"]
    assert [name for name, edge in edges.items() if edge.get("label") == " event"] == ["ac"]


@needs_graphviz
def test_graphviz_shows_names_as_text(written):
    names = AWKWARD + UNSPELLABLE
    with pytest.warns(StreamplanWarning, match="cannot spell"):
        path = written(chain_of(names))
    root = ElementTree.fromstring(graphviz(path, "svg"))
    nodes = [item for item in root.iter() if item.get("class") == "node"]
    assert [node.find("{*}text").text for node in nodes] == list(map(shown, names))
    assert len(load_graph(path, hardware=CHIP).ops) == len(names)


def test_the_file_reads_back_as_the_same_graph(written):
    for playback in two_devices(), chain_of([*AWKWARD, "a\\b", "even\\\\"]), *random_playbacks(12):
        again = load_graph(written(playback), hardware=playback.hardware)
        labelled = [replace(op, stream=None if op.stream is None else str(op.stream)) for op in playback.graph.ops]
        assert list(again.ops) == labelled
        assert sorted(again.edges, key=repr) == sorted(playback.graph.edges, key=repr)


def test_an_event_with_no_edge_is_named_and_adds_no_edge(written):
    path = written(Playback(graph("ab"), CHIP, plan("a b", "ab")))
    assert "waits for a" in path.read_text() and not load_graph(path, hardware=CHIP).edges
