"""The table of ops, against counts by brute force."""

import math
from random import Random

import numpy as np
import pytest

from streamplan.costs.ops.attention import Attention, attention
from streamplan.costs.ops.collectives import collective_named, with_collective
from streamplan.costs.ops.einsum import einsum
from streamplan.costs.ops.families import Split, split_of
from streamplan.costs.ops.names import row_named
from streamplan.costs.ops.products import experts, matmul
from streamplan.costs.ops.tensors import Tensor, dtype_named
from streamplan.costs.ops.vectors import named
from streamplan.models.costs import Work


@pytest.mark.parametrize("window", [None, 1, 3, 20])
def test_causal_attention_scores_the_pairs_that_its_mask_leaves(window):
    for queries in range(1, 8):
        for keys in range(1, 8):
            back = [query + keys - queries - key for query in range(queries) for key in range(keys)]
            expected = sum(0 <= distance < (window or 99) for distance in back)
            assert Attention(1, 1, 1, queries, keys, 8, causal=True, window=window).pairs == expected


def test_heads_that_share_keys_read_them_once():
    whole, grouped = (attention(Attention(2, 32, kv_heads, 1, 1000, 128), "bf16") for kv_heads in (32, 4))
    assert whole.flops == grouped.flops
    assert whole.moved_bytes - grouped.moved_bytes == 2 * 2 * (32 - 4) * 1000 * 128 * 2


@pytest.mark.parametrize("seed", range(30))
def test_a_contraction_of_two_costs_the_product_of_all_its_axes_and_writes_numpys_result(seed):
    random = Random(seed)
    sizes = {axis: random.randint(2, 5) for axis in "bcmnpkl"}
    terms = ["".join(random.sample(axes, len(axes))) for axes in ("bcmkl", "bcnpkl", "bcmnp")]
    equation = f"...{terms[0]},{terms[1]}->...{terms[2]}"
    shapes = [(3, *map(sizes.get, terms[0])), tuple(map(sizes.get, terms[1]))]
    work = einsum(equation, [Tensor(shape) for shape in shapes])
    assert work.flops == 2 * 3 * math.prod(sizes.values())
    assert work.moved_bytes == 4 * (sum(map(math.prod, shapes)) + np.einsum(equation, *map(np.ones, shapes)).size)


def test_a_longer_contraction_goes_by_its_cheapest_pairs_and_one_with_no_sum_is_no_product():
    square, column = Tensor((64, 64)), Tensor((64,))
    assert einsum("ij,jk,k", [square, square, column]).flops == 2 * 2 * 64 * 64
    assert [einsum(text, [square]).family for text in ("ij->ji", "ij->i")] == ["transpose", "reduce"]
    assert einsum("i,j->ij", [column, column]).kind == "vector"


@pytest.mark.parametrize(("rows", "read"), [(2, 2), (8, 8), (500, 8)])
def test_experts_read_only_those_that_the_rows_can_reach(rows, read):
    work = experts(Tensor((rows, 16), "int8"), Tensor((8, 16, 32), "int8"), [], count=8, m=rows, n=32, k=16)
    assert (work.flops, work.moved_bytes) == (2 * rows * 16 * 32, rows * 16 + read * 16 * 32)


def test_a_broadcast_input_counts_at_its_real_size():
    full = Tensor((64, 32))
    assert named("Add", [full, full.strided((0, 1))], [full]).moved_bytes == 4 * (2 * 64 * 32 + 32)


@pytest.mark.parametrize(
    ("spellings", "dtype"),
    [
        ("float|DT_FLOAT|torch.float32", "fp32"),
        ("c10::BFloat16|DT_BF16|bfloat16", "bf16"),
        ("c10::Float8_e4m3fn|float8e5m2|HIFLOAT8", "fp8"),
        ("long int|torch.int64|uint64", "int64"),
        ("unsigned char|c10::qint8|UINT8", "int8"),
        ("Scalar||TensorList", None),
    ],
)
def test_types_have_one_name_whatever_the_format(spellings, dtype):
    assert set(map(dtype_named, spellings.split("|"))) == {dtype}


def test_ops_have_one_row_whatever_the_format():
    assert len(set(map(row_named, ("LayerNormalization", "native_layer_norm", "LayerNormV3")))) == 1
    assert row_named("LayerNormGradV3") == row_named("native_layer_norm_backward") == ("norm", 16, True)
    assert row_named("Magic").family == "unknown"
    assert {collective_named(name) for name in ("HcomReduceScatter", "c10d::_reduce_scatter_base_")} == {
        "reduce_scatter"
    }


def test_a_work_says_how_it_may_be_split():
    square = Tensor((8, 8))
    product = matmul(square, square)
    fused = with_collective(product, "all_reduce", [square], 4)
    works = product, named("Gelu", [square], [square]), named("Softmax", [square], [square]), fused, Work("vector")
    assert list(map(split_of, works)) == [Split.PRODUCT, Split.ELEMENTS, Split.ROWS, Split.ONCE, None]
    assert (fused.kind, fused.sent_bytes) == ("matrix", 2 * 256 * 3 // 4)
