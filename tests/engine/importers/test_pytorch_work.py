"""The work of PyTorch models: against PyTorch's counter, against ONNX, and for today's language models."""

import json
import warnings
from pathlib import Path

import pytest
import torch
from functorch.experimental import control_flow
from torch import nn, ones
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from streamplan import InputError, StreamplanWarning, from_torch, load_graph
from streamplan.importers.pytorch.bounds import Bounds

CASES = Path(__file__).parents[2] / "cases"
pytestmark = pytest.mark.filterwarnings("ignore:The tensor attributes")


class Of(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs):
        return self.function(*self.parts, *inputs)


def products(graph, family=None):
    return [op.work for op in graph.ops if op.work.kind == "matrix" and family in (None, op.work.family)]


def flops(graph, family=None):
    return sum(work.flops for work in products(graph, family))


def read_both_ways(folder, module, *inputs):
    """Return the module's graph, which must have the same work from memory as from a file."""
    exported = torch.export.export(module, inputs)
    torch.export.save(exported, folder / "model.pt2")
    live, stored = from_torch(exported), load_graph(folder / "model.pt2")
    assert [op.work for op in live.ops] == [op.work for op in stored.ops]
    return stored


def contractions(cube, square):
    return (
        torch.einsum("bhq,qk->bkh", cube, square),
        torch.einsum("...q,...q->...", cube, cube),
        torch.tensordot(cube, cube, ([0, 2], [0, 2])),
        torch.inner(cube, square),
        torch.linalg.multi_dot([cube[0], square, square]),
        torch.baddbmm(cube, cube, square.expand(3, 8, 8)),
        functional.conv_transpose1d(cube, cube.transpose(0, 1), stride=2),
    )


def test_contractions_have_the_flops_that_pytorch_counts(tmp_path):
    inputs = ones(3, 5, 8), ones(8, 8)
    with FlopCounterMode(display=False) as counter:
        contractions(*inputs)
    assert flops(read_both_ways(tmp_path, Of(contractions), *inputs)) == counter.get_total_flops()


@pytest.mark.parametrize(
    "layer",
    [
        nn.LSTM(8, 16, 2, bidirectional=True, proj_size=4),
        nn.GRU(8, 16, batch_first=True),
        nn.RNN(8, 16),
        nn.GRUCell(8, 4),
    ],
    ids=str,
)
def test_recurrent_layers_have_the_flops_that_pytorch_counts(layer):
    """On the meta device PyTorch takes them apart into the products that it counts."""
    x = ones((5, 8) if isinstance(layer, nn.GRUCell) else (5, 3, 8), device="meta")
    with FlopCounterMode(display=False) as counter:
        layer.to("meta")(x)
    assert flops(from_torch(layer, x), "recurrent") == counter.get_total_flops()


@pytest.mark.parametrize(
    ("module", "shapes", "expected"),
    [
        (Of(lambda p, v: torch.einsum("bhqk,bkhd->bqhd", p, v)), [(2, 4, 256, 256), (2, 256, 4, 16)], 16777216),
        (Of(lambda cell, x: cell(x)[0], nn.LSTM(64, 64)), [(50, 1, 64)], 3276800),
        (nn.Bilinear(8, 16, 4), [(5, 8), (5, 16)], 5 * 8 * 16 * (1 + 2 * 4)),  # An outer product comes first.
    ],
)
def test_products_have_their_counts_by_hand(tmp_path, module, shapes, expected):
    assert flops(read_both_ways(tmp_path, module, *map(ones, shapes))) == expected


def test_rows_that_a_mask_picks_count_at_their_upper_bound(tmp_path):
    module = Of(lambda layer, x, keep: layer(x[keep].repeat(2, 1)), nn.Linear(64, 64))
    with pytest.warns(StreamplanWarning, match='"index" depends on values, .* upper bound'):
        assert flops(read_both_ways(tmp_path, module, ones(512, 64), ones(512, dtype=torch.bool))) == 2 * 4194304


def test_a_size_with_no_bound_says_so(tmp_path):
    with pytest.warns(StreamplanWarning, match="has no upper bound.*torch._check"):
        read_both_ways(tmp_path, Of(torch.repeat_interleave), ones(4), ones(4, dtype=torch.long))


@pytest.mark.parametrize(
    ("expression", "most"),
    [
        ("Add(Integer(12), Mul(Integer(-1), Symbol('u0', integer=True)))", 10),
        ("FloorDiv(Max(Integer(1), Symbol('u0')), Integer(2))", 4),
        ("Symbol('other')", None),
        ("print('run')", None),
        ("Add(" * 400, None),
    ],
)
def test_a_stored_size_is_bounded_and_never_run(expression, most):
    assert Bounds({"u0": (2, 9)}).upper(expression) == most


def test_a_mapped_body_counts_once_for_each_slice(tmp_path):
    module = Of(lambda rows, weight: control_flow.map(lambda row, own: row @ own, rows, weight))
    assert flops(read_both_ways(tmp_path, module, ones(5, 2, 8), ones(8, 8))) == 5 * 2 * 2 * 8 * 8


def test_a_product_under_autocast_has_the_blocks_rate(tmp_path):
    def narrowed(layer, x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return layer(x)

    assert [one.dtype for one in products(read_both_ways(tmp_path, Of(narrowed, nn.Linear(8, 8)), ones(4, 8)))] == [
        "bf16"
    ]


def test_causal_attention_is_quicker_than_full():
    def duration_ns(causal):
        module = Of(lambda x: functional.scaled_dot_product_attention(x, x, x, is_causal=causal))
        x = ones(4, 32, 4096, 128, device="meta", dtype=torch.half)
        return from_torch(module, x, hardware="cuda-a100").ops[0].duration_ns

    assert duration_ns(True) == pytest.approx(duration_ns(False) / 2, rel=0.1)


def test_cache_updates_and_broadcasts_move_only_what_they_touch(tmp_path):
    def update(cache, at, row):
        cache[:, at] = row
        return cache.index_copy(1, at, row), row.expand(2, 50, 16) * 2

    graph = read_both_ways(tmp_path, Of(update), ones(2, 4096, 16), ones(1, dtype=torch.long), ones(2, 1, 16))
    assert [op.work.moved_bytes for op in graph.ops if op.duration_ns] == [2 * 128 + 8, 2 * 128 + 8, 51 * 128]


def test_an_unknown_op_is_named_with_its_share_of_the_time():
    with pytest.warns(StreamplanWarning, match=r'unknown ops .* \("aten.linalg_det.default" \d+\.\d%\)') as caught:
        graph = from_torch(Of(lambda x: torch.linalg.det(x @ x)), ones(512, 512))
    assert f"take {graph.ops[1].duration_ns / sum(op.duration_ns for op in graph.ops):.1%} of" in str(caught[0].message)


def test_an_exported_program_is_priced_for_the_inputs_that_are_given():
    layer = nn.Linear(8, 4)
    fixed = torch.export.export(layer, (ones(2, 8),))
    dynamic = torch.export.export(layer, (ones(2, 8),), dynamic_shapes=[{0: torch.export.Dim("batch")}])
    assert flops(from_torch(dynamic, ones(6, 8))) == 3 * flops(from_torch(fixed, ones(2, 8))) == 2 * 6 * 8 * 4
    with pytest.raises(InputError, match="does not accept these inputs"):
        from_torch(fixed, ones(6, 8))


def test_onnx_and_pytorch_agree_on_one_model(tmp_path):
    def run(table, stem, depthwise, up, norm, cell, head, ids):
        image = functional.max_pool2d(up(depthwise(stem(table(ids)).relu())), 2)
        rows = norm(image.flatten(2))
        return head(cell(torch.einsum("bqk,bkd->bqd", (rows @ rows.transpose(1, 2)).softmax(-1), rows))[0]).tanh()

    convolutions = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3, groups=8), nn.ConvTranspose2d(8, 4, 2, stride=2)
    parts = nn.Embedding(1000, 8), *convolutions, nn.LayerNorm(16), nn.LSTM(16, 12), nn.Linear(12, 5, bias=False)
    module, ids = Of(run, *parts).eval(), ones(2, 3, 8, dtype=torch.long)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (ids,), tmp_path / "model.onnx", dynamo=False)
    ours, theirs = (
        [op.work for op in graph.ops if op.work.family not in ("view", "shape", "transpose", "fill")]
        for graph in (from_torch(module, ids), load_graph(tmp_path / "model.onnx"))
    )
    assert len(ours) == 13
    assert [(one.family, one.dims, one.flops) for one in ours] == [(one.family, one.dims, one.flops) for one in theirs]
    assert [one.moved_bytes for one in ours] == pytest.approx([one.moved_bytes for one in theirs], rel=0.06)


def configured(folder, case, dims=None, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((CASES / case / "config.json").read_text()) | changes))
    return load_graph(folder / "config.json", dims=dims)


def test_a_configs_experts_are_products_and_its_attention_is_causal(tmp_path):
    graph = configured(tmp_path, "hf-moe")
    assert flops(graph, "experts") == 201326592
    assert flops(graph, "attention") == 4 * 4 * 64 * (128 * 129 // 2)


def test_one_token_of_mixtral_reads_two_experts_of_eight(tmp_path):
    long, short = (configured(tmp_path, "llm/mixtral-8x7b", {"sequence": n}, num_hidden_layers=1) for n in (16384, 1))
    expert = 3 * 4096 * 14336
    assert flops(long, "experts") == 16384 * 2 * expert * 2
    assert sum(work.moved_bytes for work in products(short, "experts")) == pytest.approx(2 * expert * 2, rel=0.001)


def test_clip_has_two_towers(tmp_path):
    names = [op.name for op in configured(tmp_path, "hf-clip").ops if op.work.family == "attention"]
    assert [name.partition(".")[0] for name in names] == ["vision_model", "text_model"]


def test_a_quantised_config_has_narrow_weights_in_its_layers(tmp_path):
    layers = [op for op in configured(tmp_path, "hf-quantised").ops if op.work.family == "matmul"]
    held = [sum(op.weights.values()) for op in layers]
    assert (sum(held[:-1]), held[-1]) == (294912 + 589824 // 128 * 2, 1000 * 256 * 2)
    assert [op.work.moved_bytes - op.work.float_bytes for op in layers[:-1]] == held[:-1]
    with pytest.warns(StreamplanWarning, match="quantization_config is of a kind that is not known"):
        configured(tmp_path, "hf-quantised", quantization_config={"quant_method": "new"})
