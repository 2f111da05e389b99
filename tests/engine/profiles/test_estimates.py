import json
import sqlite3
from contextlib import closing

import pytest
from ascend_files import ge_proto, node, table
from kineto_files import kernel, launch, span, write_trace

import streamplan
from streamplan import InputError, StreamplanWarning
from streamplan.profiles.device.work import measured_kernels

pytestmark = pytest.mark.filterwarnings("ignore:the run is host-bound")
H100, BF16 = "NVIDIA H100 80GB HBM3", "c10::BFloat16"
HEADER = [
    *("Name", "Type", "Accelerator Core", "Start Time(us)", "Duration(us)", "Block Dim", "aiv_time(us)"),
    *(f"{side} {title}" for side in ("Input", "Output") for title in ("Shapes", "Data Types", "Formats")),
]
PRODUCT = '"64,1024;1024,1024"', "FLOAT16;FLOAT16", "ND;ND", '"64,1024"', "FLOAT16", "ND"
ONE_TO_ONE = '"64,1024"', "FLOAT16", "ND", '"64,1024"', "FLOAT16", "ND"
TASKS = [
    ("mm", "MatMulV2", "AI_CORE", PRODUCT),
    ("act", "Gelu", "AI_VECTOR_CORE", ONE_TO_ONE),
    ("wait", "", "EVENT_WAIT", ["N/A"] * 6),
    ("own_kernel", "own_kernel", "AI_VECTOR_CORE", ["N/A"] * 6),
    ("hcom_allReduce__1_0", "hcom_allReduce_", "COMMUNICATION", ["N/A"] * 6),
]


def write_table(path, durations=(20, 5, 1, 25, 50), blocks=8, tasks=TASKS):
    rows = [
        [name, op_type, unit, 100 * at, us, blocks, us / 2, *tensors]
        for at, ((name, op_type, unit, tensors), us) in enumerate(zip(tasks, durations, strict=False))
    ]
    path.write_text(table([HEADER, *rows]))
    return path


def estimated(path, hardware=None):
    return [one.estimated_ns for one in streamplan.inspect(path, hardware, estimates=True).estimates]


def test_a_kernel_gets_the_duration_that_solve_gives_its_node(tmp_path):
    nodes = [node("x", "Data"), node("w", "Const", shape=(1024, 1024)), node("mm", "MatMulV2", ["x:0", "w:0"])]
    (dump := tmp_path / "dump.txt").write_text(ge_proto(main=[*nodes, node("act", "Gelu", ["x:0"])]))
    graph = streamplan.load_graph(dump, hardware="ascend-910b3")
    expected = [op.duration_ns for op in graph.ops[-2:]]
    assert estimated(write_table(tmp_path / "p.csv"), "ascend-910b3") == [*expected, None, None]


def test_nothing_that_was_measured_changes_an_estimate(tmp_path):
    first, second = write_table(tmp_path / "a.csv"), write_table(tmp_path / "b.csv", (900, 1, 7, 3, 2), blocks=1)
    assert estimated(first, "ascend-910b") == estimated(second, "ascend-910b")
    traces = [
        write_trace(tmp_path / f"{us}.json", called("aten::mm", MM, ["gemm"], us=us, blocks=blocks), H100)
        for us, blocks in ((3, 1), (70, 500))
    ]
    assert estimated(traces[0]) == estimated(traces[1]) != [None]


def test_the_json_lists_each_kernel_and_sums_up_by_type(tmp_path, cli):
    path = write_table(tmp_path / "p.csv")
    document = json.loads(cli("inspect", path, "--hardware", "ascend-910b", "--estimates", "--json").stdout)
    product, activation, unpriced, _ = document["estimates"]
    assert unpriced == {"name": "own_kernel", "type": "own_kernel", "measured_us": 25, "estimated_us": None}
    summary, ratios = document["estimate_summary"], (product["estimated_us"] / 20, activation["estimated_us"] / 5)
    assert (summary["overall"]["priced_share"], summary["compute"]["priced_share"]) == (0.25, 0.5)
    assert summary["overall"]["bias"] == pytest.approx(sum(ratios) / 2)
    assert [one["type"] for one in summary["by_type"]] == ["hcom_allReduce_", "own_kernel", "MatMulV2", "Gelu"]
    assert summary["by_type"][2]["median_error"] == pytest.approx(abs(ratios[0] - 1))
    assert "estimates" not in json.loads(cli("inspect", path, "--json").stdout)
    assert "25.0% of the time is priced" in cli("inspect", path, "--hardware", "ascend-910b", "--estimates").stdout


def test_estimates_need_a_chip_and_shapes(tmp_path):
    with pytest.raises(InputError, match=r"does not name its chip.*--hardware"):
        estimated(write_table(tmp_path / "p.csv"))
    with pytest.warns(StreamplanWarning, match="record_shapes=True"):
        assert estimated(write_trace(tmp_path / "t.json", [launch(1, 0), kernel("k", 5, 5, correlation=1)])) == [None]


@pytest.mark.parametrize("shapes", ['"-1,1024"', '"99999999999,99999999999"', "N/A", '"1000000,1000000,1000"'])
def test_an_open_or_absurd_shape_has_no_estimate(tmp_path, shapes):
    tasks = [TASKS[0], ("odd", "MatMul", "AI_CORE", (f"{shapes};{shapes}", *PRODUCT[1:3], shapes, *PRODUCT[4:]))]
    assert estimated(write_table(tmp_path / "p.csv", tasks=tasks), "ascend-310b4")[1] is None


def test_a_database_gives_layouts_and_the_size_of_a_collective(tmp_path):
    words = ["mm", "MatMul", "AI_CORE", '"8,64;2,4,16,16"', "FLOAT16;FLOAT16", "ND;FRACTAL_NZ", '"8,32"', "FLOAT16"]
    with closing(sqlite3.connect(path := tmp_path / "msprof_1.db")) as db, db:
        db.executescript("""
            CREATE TABLE STRING_IDS (id, value);
            CREATE TABLE TASK AS SELECT 0 startNs, 9 endNs, 0 deviceId, 1 connectionId, 1 globalTaskId, 2 streamId;
            CREATE TABLE COMPUTE_TASK_INFO AS SELECT 1 globalTaskId, 0 name, 1 opType, 2 taskType, 1 blockDim,
                0 mixBlockDim, 3 inputShapes, 4 inputDataTypes, 5 inputFormats, 6 outputShapes, 7 outputDataTypes;
            CREATE TABLE COMMUNICATION_OP AS
                SELECT 8 opName, 8 opType, 10 startNs, 20 endNs, 2 connectionId, 500 count, 11 dataType;
            CREATE TABLE ENUM_HCCL_DATA_TYPE AS SELECT 11 id, 'BFP16' name;
        """)
        db.executemany("INSERT INTO STRING_IDS VALUES (?, ?)", enumerate([*words, "hcom_allGather_"]))
    product, gather = (one.work for one in measured_kernels(path))
    assert (product.dims, gather.family, gather.moved_bytes) == ((1, 8, 32, 64), "all_gather", 1000)


def recorded(*arguments, dtype=BF16):
    """A tuple is a tensor's shape, and a text is any other argument's value."""
    return {
        "Input Dims": [list(one) if isinstance(one, tuple) else [] for one in arguments],
        "Input type": [dtype if isinstance(one, tuple) else "Scalar" for one in arguments],
        "Concrete Inputs": ["" if isinstance(one, tuple) else one for one in arguments],
    }


MM = recorded((256, 512), (512, 128))


def called(operator, args, kernels, at=0, us=3, blocks=8):
    """An operator within another, and its kernels. `at` numbers the call."""
    start = 1000 * (at + 1)
    events = [span("cpu_op", "aten::outer", start, 900), span("cpu_op", operator, start + 1, 800, **args)]
    for number, name in enumerate(kernels, 1):
        events += [launch(start + number, start + 2 * number)]
        events += [kernel(name, start + 100 * number, us, blocks, correlation=start + number)]
    return events


def works(tmp_path, events):
    return [one.work for one in measured_kernels(write_trace(tmp_path / "t.json", events, H100))]


def test_the_kernels_of_one_call_count_its_arithmetic_once(tmp_path):
    product, finish = works(tmp_path, called("aten::mm", MM, ["sm90_gemm", "splitKreduce_kernel<32>"]))
    assert (product.family, product.flops, product.dtype) == ("matmul", 2 * 256 * 512 * 128, "bf16")
    assert (finish.kind, finish.moved_bytes) == ("vector", 2 * 2 * 256 * 128)


def test_a_convolutions_layout_changes_move_one_tensor_each(tmp_path):
    grad, image, weight = (2, 64, 8, 8), (2, 32, 16, 16), (64, 32, 3, 3)
    steps = "[2, 2]", "[1, 1]", "[1, 1]", "False", "[0, 0]", "1", "[True, True, False]"
    args = recorded(grad, image, weight, "[0]", *steps, dtype="float")
    names = [name for main in ("dgrad", "wgrad") for name in ("nchwToNhwc", "nchwToNhwc", f"{main}_tf32", "nhwcToNchw")]
    found = works(tmp_path, called("aten::convolution_backward", args, names))
    assert [(one.flops, one.dtype) for one in found[2::4]] == [(2 * 2 * 8 * 8 * 64 * 32 * 9, "tf32")] * 2
    moved = [one.moved_bytes // 8 for one in found if one.family == "transpose"]
    assert moved == [8192, 18432, 16384, 16384, 8192, 18432]


def test_a_kernels_name_tells_strided_access_and_the_type_of_a_list(tmp_path):
    add = recorded((64, 64), (64, 64), "1") | {"Input Strides": [[64, 1], [0, 1], []]}
    join = {"Input Dims": [[[8, 4], [8, 4]], []], "Input type": ["TensorList", "Scalar"]}
    events = [
        *called("aten::add", recorded((64, 64), (64, 64), "1"), ["vectorized_elementwise_kernel<4>"]),
        *called("aten::add", add, ["at::native::elementwise_kernel<128, 4>"], 1),
        *called("aten::cat", join, ["CatArrayBatchedCopy_contig<OpaqueType<2u>>"], 2),
    ]
    found = [(one.family, one.moved_bytes) for one in works(tmp_path, events)]
    assert found == [("elementwise", 3 * 8192), ("strided", 2 * 8192 + 128), ("copy", 256)]


def test_an_extension_is_priced_only_if_its_name_says_what_it_does(tmp_path):
    events = [
        *called("_C::silu_and_mul", recorded((4, 100), (4, 200)), ["act_and_mul_kernel"]),
        *called("_C_cache_ops::reshape_and_cache_flash", recorded((4, 50), (4, 50), (9000, 50)), ["store"], 1),
        *called("triton_poi_fused_add_0", recorded((4, 100), (4, 100), "400"), ["triton_"], 2),
        *called("mine::lookup", recorded((9000, 50), (4,)), ["lookup"], 3),
    ]
    assert [one and one.moved_bytes for one in works(tmp_path, events)] == [2400, 1600, 1600, None]


def test_copies_and_collectives_go_by_their_bytes(tmp_path):
    message = {"Collective name": "_allgather_base", "In msg nelems": 500, "Group size": 4, "dtype": "BFloat16"}
    events = [
        span("gpu_memset", "Memset (Device)", 0, 1, 0, 7, bytes=300),
        span("gpu_memcpy", "Memcpy DtoD (Device -> Device)", 2, 1, 0, 7, bytes=300),
        span("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 4, 1, 0, 7, bytes=300),
        kernel("ncclDevKernel_AllGather_RING_LL", 6, 1, **message),
        span("user_annotation", "nccl:all_to_all", 1000, 50, **recorded((10, 10))),
        *called("record_param_comms", {}, ["ncclKernel_SendRecv"]),
    ]
    assert [one and (one.family, one.moved_bytes, one.ranks) for one in works(tmp_path, events)] == [
        *[("fill", 300, None), ("copy", 600, None), None],
        *[("all_gather", 1000, 4), ("all_to_all", 200, None)],
    ]


def test_a_kernel_launched_before_the_trace_takes_the_work_of_its_next_run(tmp_path):
    wide = recorded((256, 512), (512, 4096))
    layer = [("aten::relu", MM, "a"), ("aten::mm", MM, "gemm"), ("aten::tanh", MM, "b"), ("aten::mm", wide, "gemm")]
    layer += [("aten::exp", MM, "c")]
    early = [kernel(name, 10 * at, 3, correlation=at + 1) for at, name in enumerate(["new", "b", "gemm", "c"])]
    later = [event for at, (op, args, name) in enumerate(layer) for event in called(op, args, [name], at)]
    found = works(tmp_path, early + later)
    assert (found[0], found[2].dims) == (None, (1, 256, 4096, 512))


@pytest.mark.parametrize(
    "args",
    [
        {"Input Dims": "x", "Input type": 3},
        {"Input Dims": [[-1, 2], [2, 2]], "Input type": ["float", "float"]},
        {"Input Dims": [[2**40, 2**40], [2**40, 2]], "Input type": ["float", "float"]},
        {"Input Dims": [[], [{}]], "Input type": ["float", None], "Concrete Inputs": [7, "[1, 2"]},
    ],
)
def test_damaged_arguments_give_no_work(tmp_path, args):
    assert works(tmp_path, called("aten::mm", args, ["gemm"])) == [None]
