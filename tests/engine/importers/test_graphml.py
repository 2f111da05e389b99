"""GraphML's keys, defaults, directions and nested graphs."""

import pytest
from attribute_files import read_noting

from streamplan import InputError

DURATION = '<key id="d" for="node" attr.name="duration_us" attr.type="double"><default>5</default></key>'
AB = '<node id="a"/><node id="b"/>'
EDGE = '<edge source="a" target="b"/>'


def document(body, keys="", direction='edgedefault="directed"'):
    root = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="http://www.yworks.com/xml/graphml">'
    return f'<?xml version="1.0"?>\n{root}{DURATION}{keys}<graph {direction}>{body}</graph></graphml>'


def pairs(graph):
    return [edge.source + edge.target for edge in graph.edges]


@pytest.mark.parametrize("scope", ['for="all"', ""])
def test_a_key_for_all_gives_its_default_to_whatever_has_that_field(tmp_path, scope):
    keys = f'<key id="Bytes" {scope}><default>9</default></key>'
    keys += f'<key id="k" {scope} attr.name="device" attr.type="int"><default>1</default></key>'
    own = '<node id="c"><data key="k">0</data></node><edge source="b" target="c"><data key="Bytes"> 2 </data></edge>'
    graph, notes = read_noting(tmp_path, document(EDGE + AB + own, keys))
    assert ([op.device for op in graph.ops], [edge.size_bytes for edge in graph.edges]) == ([1, 1, 0], [9, 2])
    assert notes == []


def test_a_default_for_edges_does_not_reach_nodes(tmp_path):
    key = '<key id="k" for="edge" attr.name="device"><default>1</default></key>'
    graph, [note] = read_noting(tmp_path, document(AB + EDGE, key))
    assert graph.ops[0].device is None and 'edge attribute "device"' in note


@pytest.mark.parametrize(
    ("data", "names", "edges"),
    [("", "abcz", ["bc", "ab", "ac", "cz"]), ('<data key="d">1</data>', "agbcz", ["bc", "ag", "cz"])],
)
def test_a_node_that_holds_a_graph_is_an_op_only_with_a_duration_of_its_own(tmp_path, data, names, edges):
    inner = '<node id="b"/><node id="h"><graph><node id="c"/></graph></node><edge source="b" target="c"/>'
    outer = '<node id="z"/><edge source="a" target="g"/><edge source="c" target="z"/>'
    graph, notes = read_noting(
        tmp_path, document(f'<node id="a"/><node id="g">{data}<graph>{inner}</graph></node>{outer}')
    )
    assert ("".join(op.name for op in graph.ops), pairs(graph), notes) == (names, edges, [])


def test_an_editor_s_graphics_and_ports_make_no_noise(tmp_path):
    key = '<key id="g" for="node" yfiles.type="nodegraphics"/>'
    nodes = '<node id="a"><data key="g"><y:ShapeNode/></data><port name="p"/></node><node id="b"/>'
    graph, notes = read_noting(tmp_path, document(f'{nodes}<edge id="e" source="a" sourceport="p" target="b"/>', key))
    assert (pairs(graph), notes) == (["ab"], [])


def test_an_edge_s_own_direction_overrides_the_graph_s(tmp_path):
    text = document(AB + EDGE.replace("/>", ' directed="true"/>'), direction='edgedefault="undirected"')
    assert pairs(read_noting(tmp_path, text)[0]) == ["ab"]


REFUSED = {
    '"a" -- "b" is undirected': document(AB + EDGE, direction='edgedefault="undirected"'),
    "is undirected": document(AB + EDGE.replace("/>", ' directed="false"/>')),
    'hyperedge joins "a", "b"': document(AB + '<hyperedge><endpoint node="a"/><endpoint node="b"/></hyperedge>'),
    'unknown node "b"': document('<node id="a"/>' + EDGE),
    'two nodes have the id "a"': document(AB + AB),
    "holds 2 graphs": document(AB + "</graph><graph>"),
    "another file": document('<node id="a"><locator/></node>'),
    'two values for "duration_us"': document('<node id="a"><data key="d">1</data><data key="d">2</data></node>'),
    '"soon" is not a number': document('<node id="a"><data key="d">soon</data></node>'),
    "levels of nesting": document("".join(f'<node id="{n}"><graph>' for n in range(900)) + "</graph></node>" * 900),
    'set "directed" to true': '{"directed": false, "nodes": [{"id": "a"}], "edges": []}',
    'the id "n"': '{"nodes": [{"id": "n", "duration_us": 1}, {"id": "n", "duration_us": 2}], "edges": []}',
}


@pytest.mark.parametrize("named", REFUSED)
def test_what_has_no_meaning_as_a_graph_of_ops_is_refused(tmp_path, named):
    with pytest.raises(InputError, match=named):
        read_noting(tmp_path, REFUSED[named])
