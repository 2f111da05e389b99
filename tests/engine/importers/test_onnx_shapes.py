import numpy as np
import onnxruntime as ort
import pytest
from onnx import numpy_helper
from onnx_models import by_name, edge_sizes, integers, node, save, take_profile, towers, weights

from streamplan.importers.onnx_model.protos import size_bytes
from streamplan.importers.source import Tensor
from streamplan.loading.sources import load_graph
from streamplan.models.errors import InputError, StreamplanWarning


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_open_dimensions_are_named_with_the_flags_that_close_them(path):
    save(path, [node("Relu", "x", "a"), node("Relu", "a", "y")], {"x": ["batch", None, 2]})
    with pytest.raises(InputError, match=r'"x" has the open dimension "batch"; .* --dim batch=1 --dim x:1=128'):
        load_graph(path)
    assert load_graph(path, dims={"batch": 3, "x:1": 5}).edges[0].size_bytes == 3 * 5 * 2 * 4


@pytest.mark.parametrize(
    ("batch", "dims", "message"),
    [
        ("batch", {"bacth": 1}, 'did you mean "batch"'),
        ("batch", {"batch": -1}, "0 or more"),
        (8, {"batch": 1}, "leave out --dim"),
    ],
)
def test_a_dim_that_cannot_apply_is_refused(path, batch, dims, message):
    with pytest.raises(InputError, match=message):
        load_graph(towers(path, batch=batch), dims=dims)


@pytest.mark.parametrize("opset", [11, 17])
def test_shapes_computed_in_the_graph_are_followed_and_their_nodes_dropped(path, opset):
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape one", "length"),
        node("Unsqueeze", "length", "end", axes=[0]) if opset < 13 else node("Unsqueeze", "length zero", "end"),
        node("Slice", "table zero end", "positions"),
        node("Add", "x positions", "sum"),
        node("Concat", "end rest", "target", axis=0),
        node("Reshape", "sum target", "flat"),
        node("Relu", "flat", "y"),
    ]
    stored = weights(table=(2000, 4)) + integers(one=1, zero=[0], rest=[-1])
    graph = load_graph(save(path, nodes, {"x": [2, "seq", 4]}, stored, opset=opset), dims={"seq": 9})
    assert edge_sizes(graph) == {("sum", "flat"): 288, ("flat", "y"): 288}
    assert (by_name(graph)["flat"].duration_ns, by_name(graph)["flat"].demand) == (0, {})


def test_a_size_that_depends_on_values_gets_its_upper_bound(path):
    nodes = [node("NonZero", "x", "found"), node("Cast", "found", "y", to=1)]
    with pytest.warns(StreamplanWarning, match=r'"found" depends on values, .* upper bound'):
        assert load_graph(save(path, nodes, {"x": [6, 5]})).edges[0].size_bytes == 2 * 30 * 8


def test_a_size_with_no_upper_bound_needs_a_profile(path):
    nodes = [node("Cast", "x", "size", to=7), node("ConstantOfShape", "size", "made"), node("Neg", "made", "y")]
    with pytest.raises(InputError, match=r'"made" .* depends on values .* --profile'):
        load_graph(save(path, nodes, {"x": [1]}))


def test_a_profile_gives_the_real_size_and_not_the_bound(path):
    nodes = [node("Sub", "x x", "zeros"), node("Add", "zeros w", "some"), node("NonZero", "some", "found")]
    mask = numpy_helper.from_array(np.array([0, 1, 0, 1, 0, 0], np.float32), "w")
    save(path, [*nodes, node("Cast", "found", "y", to=1)], {"x": [6]}, [mask])
    assert edge_sizes(load_graph(path, profile=take_profile(path)))["found", "y"] == 2 * 8


def test_a_few_unknown_ops_warn_and_many_are_refused(path):
    nodes = [node("Magic", f"t{at}", f"t{at + 1}", domain="my") for at in range(8)]
    with pytest.warns(StreamplanWarning, match='unknown op types .*"Magic"'):
        assert load_graph(save(path, nodes[:2], {"t0": [5]})).edges[0].size_bytes == 20
    with pytest.raises(InputError, match="8 nodes are of unknown types"):
        load_graph(save(path, nodes, {"t0": [5]}))


@pytest.mark.parametrize(
    ("op", "shape", "stored", "attributes", "multiply_adds"),
    [
        ("Conv", [1, 4, 5, 5], [(6, 2, 3, 3)], {"group": 2}, 6 * 3 * 3 * 18),
        ("ConvTranspose", [1, 4, 5, 5], [(4, 2, 3, 3)], {}, 100 * 18),
        ("Gemm", [3, 2], [(5, 3)], {"transA": 1, "transB": 1}, 30),
        ("Einsum", [2, 3, 4], [(4, 5)], {"equation": "...k,kn->...n"}, 120),
        ("LSTM", [7, 2, 3], [(1, 16, 3), (1, 16, 4)], {"hidden_size": 4}, 14 * 16 * 7),
        ("ms:FusedConv", [1, 4, 5, 5], [(6, 4, 3, 3)], {"activation": "Relu"}, 54 * 36),
        ("ms:FusedMatMul", [2, 3, 4], [(5, 4)], {"transB": 1}, 120),
        ("ms:FusedMatMul", [3, 2, 4], [(2, 4, 5)], {"transBatchA": 1}, 120),
        ("ms:Attention", [2, 3, 8], [(8, 24), (24,)], {"num_heads": 2}, 48 * 24 + 2 * 48 * 3),
        ("ms:BiasGelu", [2, 3], [(3,)], {}, None),
        ("ms:SkipLayerNormalization", [2, 3, 4], [(2, 3, 4), (4,)], {}, None),
    ],
)
def test_sizes_agree_with_a_real_run_and_flops_with_a_count(path, op, shape, stored, attributes, multiply_adds):
    shapes = {f"w{at}": one for at, one in enumerate(stored)}
    domain = "com.microsoft" if op.startswith("ms:") else ""
    first = node(op.removeprefix("ms:"), " ".join(["x", *shapes]), "a", domain=domain, **attributes)
    graph = load_graph(save(path, [first, node("Neg", "a", "y")], {"x": shape}, weights(**shapes)))
    (real,) = ort.InferenceSession(path).run(None, {"x": np.ones(shape, np.float32)})
    work = graph.ops[0].work
    assert graph.edges[0].size_bytes == real.nbytes
    assert (work.flops // 2 if work.kind == "matrix" else None) == multiply_adds


def test_a_lookup_moves_only_the_rows_that_it_takes(path):
    nodes = [node("Cast", "x", "ids", to=7), node("Gather", "table ids", "y")]
    op = load_graph(save(path, nodes, {"x": [2]}, weights(table=(1000, 4)))).ops[1]
    assert (op.work.moved_bytes, op.weight_bytes) == (32 + 16 + 32, 16000)


@pytest.mark.parametrize(
    ("element", "size"), [("float", 12), ("bfloat16", 6), ("float8e4m3fn", 3), ("int4", 2), ("bool", 3), ("double", 24)]
)
def test_element_types_have_their_widths(element, size):
    assert size_bytes(Tensor(element, (3,))) == size
