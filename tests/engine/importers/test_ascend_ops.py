import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamplan.catalog.presets import preset
from streamplan.costs.roofline import estimate
from streamplan.importers.ascend.calls import Call, Operand
from streamplan.importers.ascend.products import experts_in_use
from streamplan.importers.ascend.work import work_of


def operands(text):
    """Read `48x2048:int8 32x64x16x32:int8:FRACTAL_NZ`. The type is bf16 unless it is given."""
    fields = [[*word.split(":"), "", ""] for word in text.split()]
    return [Operand(tuple(map(int, one[0].split("x"))), one[1] or "bf16", layout=one[2] or "ND") for one in fields]


def work(op_type, inputs, outputs="", **more):
    return work_of(Call(op_type, operands(inputs), operands(outputs), **more))


@pytest.mark.parametrize(
    ("op_type", "inputs", "outputs", "dims"),
    [
        ("MatMulV2", "100x700 700x300", "100x300", (1, 100, 300, 700)),
        ("MatMulV3", "100x700 300x700 300", "100x300", (1, 100, 300, 700)),
        ("MatMul", "700x100 700x300", "100x300", (1, 100, 300, 700)),
        ("MatMul", "700x100 300x700", "100x300", (1, 100, 300, 700)),
        ("MatMulV2", "20x48x16x16::FRACTAL_NZ 8x48x16x16::FRACTAL_NZ", "8x20x16x16::FRACTAL_NZ", (1, 320, 128, 768)),
        ("QuantBatchMatmulV3", "4x5120:int8 128x320x16x32:int8:FRACTAL_NZ 4096", "4x4096", (1, 4, 4096, 5120)),
        ("WeightQuantBatchMatmulV2", "4x512 512x128:int32", "4x1024", (1, 4, 1024, 512)),
        ("BatchMatMulV2", "12x100x64 12x200x64", "12x100x200", (12, 100, 200, 64)),
        ("BatchMatMul", "12x100x64 64x200", "12x100x200", (1, 1200, 200, 64)),
        ("TransposeBatchMatMul", "16x5x512 16x512x128", "5x16x128", (16, 5, 128, 512)),
        ("MatmulReduceScatter", "800x512 512x256", "100x256", (1, 800, 256, 512)),
        ("AllGatherMatmul", "100x512 512x256", "800x256", (1, 800, 256, 512)),
        ("FullyConnection", "8x64x2x2 10x64x2x2", "8x10", (1, 8, 10, 256)),
    ],
)
def test_a_products_sizes_are_found_however_its_operands_are_stored(op_type, inputs, outputs, dims):
    counted = work(op_type, inputs, outputs)
    assert (counted.kind, counted.dims) == ("matrix", dims)
    assert bool(counted.sent_bytes) == ("Scatter" in op_type or "Gather" in op_type)


def test_a_convolution_and_both_its_gradients_cost_the_same():
    image, weight, result = "8x4x28x28x16::NC1HWC0", "36x8x16x16::FRACTAL_Z", "8x8x14x14x16::NC1HWC0"
    works = [
        work("Conv2D", f"{image} {weight} 128", result),
        work("Conv2DBackpropInput", f"4:int32 {weight} {result}", image),
        work("Conv2DBackpropInput", f"{result} {weight}", image),
        work("Conv2DBackpropFilter", f"{image} 4:int32 {result}", weight),
        work("Conv2DBackpropFilter", f"{result} {image}", weight),
        work("Conv2D", "8x28x28x64::NHWC 3x3x64x128::HWCN", "8x14x14x128::NHWC"),
    ]
    assert {one.flops for one in works} == {2 * 8 * 14 * 14 * 128 * 64 * 3 * 3}


MAXIMA = "2x16x1024x8:fp32"
TRAINING = "1024x2x2048 1024x2x512 1024x2x512"


@pytest.mark.parametrize(
    ("op_type", "inputs", "outputs", "dims"),
    [
        ("FlashAttentionScore", TRAINING, f"{MAXIMA} 1024x2x2048", (2, 16, 4, 1024, 1024, 128)),
        ("FlashAttentionScoreGrad", f"{TRAINING} 1024x2x2048 {MAXIMA}", "1024x2x2048", (2, 16, 4, 1024, 1024, 128)),
        ("PromptFlashAttention", "2x16x300x64 2x4x300x64 2x4x300x64", "2x16x300x64", (2, 16, 4, 300, 300, 64)),
        ("PromptFlashAttention", "2x300x16x64 2x77x16x64 2x77x16x64", "2x300x16x64", (2, 16, 16, 300, 77, 64)),
        ("IncreFlashAttention", "3x1x4096 3x900x1024 3x900x1024", "3x1x4096", (3, 32, 8, 1, 900, 128)),
        ("IncreFlashAttention", "3x32x1x128 3x8x900x128 3x8x900x128", "3x32x1x128", (3, 32, 8, 1, 900, 128)),
        ("FusedInferAttentionScore", "600x8x128 600x2x128 600x2x128 3:int64", "600x8x128", (3, 8, 2, 200, 200, 128)),
        ("FusedInferAttentionScore", "2x32x128 8x128x1024 8x128x1024", "2x32x128", (2, 32, 8, 1, 512, 128)),
        # Each sequence has room for 32 pages of 128, and is expected to fill 4.
        ("PagedAttention", "5x8x128 900x128x2x128 900x128x2x128 5x32:int32", "5x8x128", (5, 8, 2, 1, 512, 128)),
        ("MLAKernel", "5x16x512 5x16x64 900x128x1x512 900x128x1x64 5x32:int32", "5x16x512", (5, 16, 1, 1, 512, 576)),
        ("SparseFlashAttention", "6x4x512 900x128x1x512 6x1x200:int32 3x16:int32", "6x4x512", (6, 4, 1, 1, 200, 512)),
    ],
)
def test_an_attentions_sizes_are_found_in_each_layout(op_type, inputs, outputs, dims):
    assert work(op_type, inputs, outputs).dims == dims


def test_a_square_mask_makes_attention_causal():
    full, masked = (work("FlashAttentionScore", TRAINING + mask, MAXIMA) for mask in ("", " 2048x2048:bool"))
    assert full.flops == 4 * 2 * 16 * 1024 * 1024 * 128
    assert masked.flops == pytest.approx(full.flops / 2, rel=0.01)


@pytest.mark.parametrize(
    ("op_type", "inputs", "outputs"),
    [
        ("ScatterPaKvCache", "12x4x128 #x128x4x128 12:int32 12x4x128 #x128x4x128", "#x128x4x128 #x128x4x128"),
        ("ScatterPaKvCache", "6144 #0000 12:int32 6144 #0000", "#0000 #0000"),
        ("ReshapeAndCacheNdKernel", "12x4x128 12x4x128 #x128x4x128 #x128x4x128 12:int32", "#x128x4x128"),
        ("ScatterNdUpdate", "#x128x1x512 1x2:int32 1x512", "#x128x1x512"),
        ("IndexPutV2", "#x512 8x512 2:int64 8:int64", "#x512"),
        ("GatherV2", "#x512 8:int64 1:int64", "8x512"),
        ("Index", "#x512 1:int64 8:int64", "8x512"),
        ("PagedCacheLoadNdKernel", "#x128x1x512 4x64:int32 80x1x512", "80x1x512"),
        ("RopeWithSinCosCache", "4x512 4x128 #x128 4:int64", "4x512 4x128"),
        ("RecurrentGatedDeltaRule", "4x4x128 4x4x128 4x12x128 #x12x128x128:fp32", "4x12x128 #x12x128x128:fp32"),
        ("CausalConv1d", "4x2560 4x2560 #x6x2560", "4x2560"),
        ("MlaPrologV3", "1x6144 6144x2048 6144x576 #x128x1x512", "1x8x512 #x128x1x512"),
        ("FusedInferAttentionScore", "2x8x128 #x128x256 #x128x256 2x64:int32", "2x8x128"),
        ("SomeNewKernel", "4x512 #x8x512", "4x512"),
    ],
)
def test_the_size_of_a_table_or_a_cache_costs_nothing(op_type, inputs, outputs):
    small, large = (work(op_type, inputs.replace("#", n), outputs.replace("#", n)) for n in ("3000", "90000"))
    assert small.moved_bytes == large.moved_bytes > 0


def test_experts_are_read_as_far_as_the_rows_reach_them():
    assert [experts_in_use(32, rows) for rows in (1, 48, 10**5)] == [1, 3, 32]
    stacked = work("GroupedMatmul", "9000x256 4x256x512 4:int64", "9000x512")
    listed = work("GroupedMatmul", "9000x256 " + "256x512 " * 4, "9000x512")
    gradient = work("GroupedMatmul", "9000x256 9000x512 4:int64", "4x256x512")
    assert stacked.dims == listed.dims == gradient.dims == (4, 4, 9000, 512, 256)
    layer = work("DispatchFFNCombine", "64x512 8x512x256:int8 8x128x512:int8 64x6:int32", "64x512")
    assert layer.flops == 2 * 64 * 6 * (512 * 256 + 128 * 512)
    assert layer.sent_bytes


@pytest.mark.parametrize(
    ("op_type", "family"),
    [
        ("GemmaRmsNorm", "norm"),
        ("AddRmsNormDynamicMxQuant", "norm"),
        ("DynamicQuantV2", "norm"),
        ("RotaryPositionEmbeddingGrad", "rotary"),
        ("DequantSwigluQuant", "activation"),
        ("MaxPoolGradWithArgmaxV1", "pool"),
        ("ApplyAdamWV2", "optimizer"),
        ("ReduceSumD", "reduce"),
        ("ConcatD", "copy"),
        ("StridedSliceD", "slice"),
        ("MoeGatingTopKHash", "sort"),
        ("MoeDistributeCombineV2", "dispatch"),
        ("hcom_reduceScatter_", "reduce_scatter"),
        ("HcomAllGather", "all_gather"),
        ("Frobnicate", "unknown"),
    ],
)
def test_a_type_gets_its_family_from_the_words_in_its_name(op_type, family):
    assert work(op_type, "8x512 8x512", "8x512").family == family


def test_a_fill_reads_nothing_and_an_optimizer_writes_its_state_back():
    assert work("ZerosLike", "1000", "1000").moved_bytes == 2000
    assert work("ApplyAdamWV2", "1000:fp32 " * 4).moved_bytes == (4 + 3) * 4000


TYPES = """
    MatMulV2 FullyConnection GroupedMatmul DispatchFFNCombine Conv2D Conv2DBackpropFilter DepthwiseConv2D Deconvolution
    FlashAttentionScoreGrad LightningIndexer MlaProlog ScatterPaKvCache ScatterNdUpdate GatherV2 Slice PagedCacheLoad
    MoeDistributeCombine MatmulAllReduce RecurrentKda ApplyAdam MaxPool EmbeddingDenseGrad Embedding Rope Other
"""
TENSORS = st.builds(
    Operand,
    st.lists(st.sampled_from([1, 2, 8, 16, 64, 700]), max_size=5).map(tuple),
    st.sampled_from(["bf16", "fp32", "int32", "int8"]),
    layout=st.sampled_from(["ND", "FRACTAL_NZ", "NC1HWC0", "NHWC"]),
    touched=st.none(),
)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from(TYPES.split()), st.lists(TENSORS, max_size=6), st.lists(TENSORS, max_size=2), st.booleans())
def test_tensors_that_do_not_suit_the_type_give_some_work_or_none(op_type, inputs, outputs, on_cube):
    counted = work_of(Call(op_type, inputs, outputs, on_cube))
    assert counted is None or counted.moved_bytes > 0


CACHE = "3238x128x4x128"


@pytest.mark.parametrize(
    ("op_type", "inputs", "outputs", "measured_us"),
    [
        ("ScatterPaKvCache", f"12x4x128 {CACHE} 12:int32 12x4x128 {CACHE}", f"{CACHE} {CACHE}", 4.4),
        ("ScatterNdUpdate", "4597x128x1x512 1x2:int32 1x512", "4597x128x1x512", 10.3),
        ("FusedInferAttentionScore", f"12x32x128 {CACHE} {CACHE} 12:int64 12x256:int32", "12x32x128", 44),
        ("GroupedMatmul", "48x2048:int8 32x2048x4096:int8:FRACTAL_NZ 32x4096 32:int64 48:fp32", "48x4096", 33),
        ("MoeDistributeDispatchV2", "1x4096 1x6:int32", "48x4096:int8 48:fp32 6144:int32 32:int64", 37),
    ],
)
def test_decoding_kernels_are_within_a_factor_of_two_of_their_measured_times(op_type, inputs, outputs, measured_us):
    estimated_us = estimate(work(op_type, inputs, outputs), preset("ascend-910-9362")).duration_ns / 1000
    assert measured_us / 2 <= estimated_us <= measured_us * 2
