"""The ATen spellings, held to PyTorch's own counter of FLOPs on the calls that PyTorch really dispatches."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from streamplan.costs.ops.tensors import Tensor, dtype_named
from streamplan.importers.aten.work import aten_work

aten = torch.ops.aten


def described(value):
    return tree_map_only(torch.Tensor, lambda one: Tensor(tuple(one.shape), dtype_named(str(one.dtype))), value)


class Calls(TorchDispatchMode):
    """Records each call's work twice: with its results, as a graph has them, and without, as a trace does."""

    def __init__(self):
        super().__init__()
        self.works = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        given = [*args, *((kwargs or {}).get(one.name) for one in operator._schema.arguments[len(args) :])]
        outputs = [one for one in tree_leaves(described(result)) if isinstance(one, Tensor)]
        name, arguments = str(operator), described(given)
        self.works.append((name, aten_work(name, arguments, outputs), aten_work(name, arguments)))
        return result


def x(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device="meta", requires_grad=dtype.is_floating_point)


def trained(layer, *shape):
    return lambda: layer.to("meta")(x(*shape)).sum().backward()


def flash(queries, keys, heads, causal=False):
    query, key = x(2, 8, queries, 64, dtype=torch.half), x(2, heads, keys, 64, dtype=torch.half)
    return aten._scaled_dot_product_flash_attention(query, key, key, 0.0, causal)[0]


def efficient():
    return aten._scaled_dot_product_efficient_attention(x(2, 4, 9, 16), x(2, 4, 7, 16), x(2, 4, 7, 32), None, True)[0]


RUNS = {
    "linear": trained(nn.Linear(48, 20), 3, 5, 48),
    "batched": lambda: (x(3, 1, 5, 7) @ x(4, 7, 2)).sum().backward(),
    "baddbmm": lambda: torch.baddbmm(x(3, 5, 2), x(3, 5, 7), x(3, 7, 2)),
    "conv": trained(nn.Conv2d(6, 10, (3, 5), stride=2, padding=(1, 2), dilation=(2, 1)), 2, 6, 17, 19),
    "conv1d": trained(nn.Conv1d(6, 10, 3), 2, 6, 17),
    "conv3d": trained(nn.Conv3d(2, 4, 3, padding=1), 2, 2, 5, 6, 7),
    "transposed": trained(nn.ConvTranspose2d(6, 10, 4, stride=2, padding=1), 2, 6, 9, 9),
    "only the weight's gradient": lambda: functional.conv2d(x(2, 3, 8, 8).detach(), x(4, 3, 3, 3)).sum().backward(),
    "depthwise": lambda: functional.conv2d(x(2, 8, 9, 9), x(8, 1, 3, 3), groups=8),
    "flash": lambda: flash(16, 48, 8).sum().backward(),
    "grouped heads": lambda: flash(16, 48, 2),
    "efficient": lambda: efficient().sum().backward(),
    "encoder": trained(nn.TransformerEncoderLayer(32, 4, 64), 7, 2, 32),
    "norms and pools": trained(
        nn.Sequential(nn.BatchNorm2d(4), nn.MaxPool2d(3, 2), nn.AvgPool2d(2), nn.GELU(), nn.Conv2d(4, 4, 1)), 2, 4, 9, 9
    ),
}


@pytest.mark.parametrize("name", RUNS)
def test_products_forward_and_backward_have_the_flops_that_pytorch_counts(name):
    with FlopCounterMode(display=False) as counter, Calls() as calls:
        RUNS[name]()
    products = [(recorded, inferred) for _, recorded, inferred in calls.works if recorded.kind == "matrix"]
    assert sum(recorded.flops for recorded, _ in products) == counter.get_total_flops() > 0
    assert all(recorded == inferred for recorded, inferred in products)
    assert [name for name, recorded, _ in calls.works if recorded.family == "unknown"] == []
    for name, recorded, inferred in calls.works:
        assert recorded.family == inferred.family, name
        if name != "aten.ones.default":  # Its type is among the arguments, where only torch can read it.
            assert inferred.moved_bytes == pytest.approx(recorded.moved_bytes, rel=0.3, abs=16), name


def test_causal_attention_counts_only_the_scores_that_are_not_masked():
    """PyTorch's counter ignores the mask, but kernels skip the masked blocks. So here we differ from it."""
    with FlopCounterMode(display=False) as counter, Calls() as calls:
        flash(128, 128, 8, causal=True).sum().backward()
    assert (
        sum(work.flops for _, work, _ in calls.works if work.kind == "matrix") == counter.get_total_flops() * 129 / 256
    )


def test_a_gradient_of_a_grouped_convolution_costs_one_forward_pass():
    """PyTorch's counter forgets the groups in the weight's gradient."""
    with Calls() as calls:
        trained(nn.Conv2d(8, 8, 3, groups=8), 2, 8, 9, 9)()
    forward, backward = (work for _, work, _ in calls.works if work.kind == "matrix")
    assert (backward.flops, backward.family) == (2 * forward.flops, "depthwise_conv")


@pytest.mark.parametrize(("mask", "passes"), [([True, False, False], 1), ([False, True, True], 1), ([True] * 3, 2)])
def test_a_convolutions_backward_costs_one_pass_for_each_gradient(mask, passes):
    image, weight = Tensor((32, 256, 56, 56)), Tensor((256, 256, 3, 3))
    arguments = [image, image, weight, [256], [1, 1], [1, 1], [1, 1], False, [0, 0], 1, mask]
    assert aten_work("aten::convolution_backward", arguments).flops == passes * 118_380_036_096


CACHE, ROWS = Tensor((4096, 8, 64), "bf16"), Tensor((3, 8, 64), "bf16")
INDEX = Tensor((3,), "int64")


@pytest.mark.parametrize(
    ("operator", "arguments", "times"),
    [
        ("aten::index_put_", [CACHE, [INDEX], ROWS, False], 2),
        ("aten::_index_put_impl_", [CACHE, [INDEX], ROWS, True, False], 3),
        ("aten::index_copy_", [CACHE, 0, INDEX, ROWS], 2),
        ("aten::index_add", [CACHE, 0, INDEX, ROWS], 3),
        ("aten::index_fill_", [CACHE, 0, INDEX, 0], 1),
        ("aten::index_select", [CACHE, 0, INDEX], 2),
        ("aten::index", [CACHE, [INDEX]], 2),
        ("aten::embedding", [Tensor((4096, 512), "bf16"), INDEX], 2),
    ],
)
def test_lookups_and_updates_touch_rows_and_not_the_table(operator, arguments, times):
    assert aten_work(operator, arguments).moved_bytes == times * ROWS.size_bytes + INDEX.size_bytes


def test_quantised_products_have_the_rate_of_their_wider_operand_and_read_narrow_weights():
    half, scales = Tensor((4, 256), "bf16"), Tensor((128,), "bf16")
    packed = aten_work("aten::_weight_int4pack_mm", [half, Tensor((16, 2, 32, 4), "int32"), 256, scales])
    bytewise = aten_work("aten::_weight_int8pack_mm", [half, Tensor((128, 256), "int8"), scales])
    whole = aten_work("aten::_int_mm", [Tensor((4, 256), "int8"), Tensor((256, 128), "int8")])
    small = aten_work("aten::_scaled_mm", [Tensor((4, 256), "fp8"), Tensor((256, 128), "fp8"), Tensor(()), Tensor(())])
    works = packed, bytewise, whole, small
    assert {(work.flops, work.dims) for work in works} == {(2 * 4 * 128 * 256, (1, 4, 128, 256))}
    assert [work.dtype for work in works] == ["bf16", "bf16", "int8", "fp8"]
    assert [work.moved_bytes - work.float_bytes for work in works[:2]] == [128 * 256 // 2, 128 * 256]


def test_paged_attention_reads_the_pages_of_its_sequences_and_not_the_pool():
    query, pages, starts = Tensor((12, 32, 128), "bf16"), Tensor((3000, 16, 4, 128), "bf16"), Tensor((13,), "int32")
    arguments = [query, pages, pages, starts, None, 1, 100, 0.0, True, *[None] * 6, Tensor((12, 64), "int32")]
    work = aten_work("aten::_flash_attention_forward", arguments)
    assert (work.dims, work.flops) == ((12, 32, 4, 1, 100, 128), 4 * 12 * 32 * 100 * 128)
    assert work.moved_bytes == 2 * query.size_bytes + 2 * 12 * 100 * 4 * 128 * 2


def test_a_collective_has_its_kind_its_input_and_its_ranks():
    shard, whole = Tensor((16,)), Tensor((128,))
    for work in (
        aten_work("c10d::_allgather_base_", [whole, shard]),
        aten_work("_c10d_functional.all_gather_into_tensor.default", [shard, 8, "0"], [whole]),
    ):
        assert (work.kind, work.family, work.moved_bytes, work.ranks) == ("communication", "all_gather", 64, 8)


@pytest.mark.parametrize(
    ("operator", "arguments"),
    [("aten::mm", [Tensor((4,))]), ("aten::conv2d", [Tensor((4,)), Tensor(())]), ("my::thing", [Tensor((4,))])],
)
def test_a_call_that_does_not_suit_its_name_is_unknown(operator, arguments):
    assert aten_work(operator, arguments).family == "unknown"


def test_a_product_with_a_collective_fused_in_computes_and_sends():
    shard, whole, weight = Tensor((16, 64)), Tensor((64, 64)), Tensor((64, 32))
    gathering = aten_work("symm_mem.fused_all_gather_matmul.default", [shard, [weight], 0], [whole, Tensor((64, 32))])
    reducing = aten_work("symm_mem.fused_matmul_reduce_scatter.default", [whole, weight], [Tensor((16, 32))])
    assert {(work.kind, work.flops, work.ranks) for work in (gathering, reducing)} == {("matrix", 2 * 64 * 64 * 32, 4)}
    assert (gathering.sent_bytes, reducing.sent_bytes) == (3 * 16 * 64 * 4, 3 * 16 * 32 * 4)
