from pathlib import Path

import pytest
from ascend_files import ge_proto, rows_of, table, task
from ascend_files import node as ge_node
from onnx import defs, helper
from onnx_models import by_name, edge_sizes, node, save, value, weights

import streamplan
from streamplan import Graph, Op
from streamplan.importers.collectives import is_collective, only_communicates

CASES = Path(__file__).parents[2] / "cases"
PLAIN = """
    AllReduce ALLREDUCE all-reduce AllGather AllToAll AlltoAllV ReduceScatter com.microsoft.Send com.microsoft.Recv
    NcclAllReduce MegatronG AdasumAllReduce HcomBroadcast HcomReceive HcclAllreduce HvdCallbackAllreduce
    hcom_allGather__12_0_1 ncclDevKernel_Broadcast_RING_LL c10d.barrier.default c10d::send nccl:reduce
    _c10d_functional.broadcast.default _c10d_functional_autograd.all_to_all_single.default vllm.all_reduce.default
    symm_mem.one_shot_all_reduce.default _dtensor.shard_dim_alltoall.default c_allreduce_sum CollectivePermute
    vllm::cross_device_reduce_1stage<half,2> NeighborExchangeV2 MPI_Bcast HorovodAllgather
"""
FUSED = """
    MatmulAllReduce AllGatherMatmul MatmulReduceScatter GroupedMatMulAlltoAllv MoeDistributeDispatchV2 ShardedMoE
    DistributedMatMul DistributedReshape aclnnMatmulAllReduce npu.npu_mm_all_reduce_base.default
    npu.npu_moe_distribute_combine_v2.default symm_mem.fused_all_gather_matmul.default
"""
LOCAL = """
    ReduceAll SmallReduce CallGather BroadcastTo Broadcast aten.scatter_reduce.two aten.broadcast_tensors.default
    _c10d_functional.wait_tensor.default fsdp.all_gather_copy_in.default triton_poi_fused_all_reduce_0 SendNotify
    MoeInitRouting cutlass::gemm::collective::CollectiveMma my.distributed.Relu kernel<AllReduceOp> Compile
"""


def test_each_spelling_is_told_from_the_local_ops_that_resemble_it():
    assert [name for name in PLAIN.split() if not only_communicates(name)] == []
    assert [name for name in FUSED.split() if only_communicates(name) or not is_collective(name)] == []
    standard = [schema.name for schema in defs.get_all_schemas()]
    assert [name for name in [*LOCAL.split(), *standard] if is_collective(name)] == []


def collectives(graph):
    return [op.name for op in graph.ops if op.collective]


@pytest.mark.filterwarnings("error")
def test_two_onnx_all_reduces_never_overlap():
    graph = streamplan.load_graph(CASES / "onnx-allreduce" / "model.onnx")
    both = [op for op in graph.ops if op.type == "AllReduce"]
    assert [(op.collective, op.work.kind) for op in both] == [(True, "communication")] * 2
    assert streamplan.solve(graph, work_limit=20).result.makespan_ns >= sum(op.duration_ns for op in both)


def test_onnx_collectives_are_found_on_weights_in_branches_and_in_functions(tmp_path):
    def reduce(source, result):
        return node("AllReduce", source, result, domain="com.microsoft")

    arms = {
        "then_branch": helper.make_graph([reduce("x", "t")], "then", [], [value("t")]),
        "else_branch": helper.make_graph([node("Neg", "x", "e")], "else", [], [value("e")]),
    }
    opsets = [helper.make_opsetid("com.microsoft", 1)]
    function = helper.make_function("my", "Layer", ["in"], ["out"], [reduce("in", "out")], opsets)
    nodes = [
        node("AllGather", "shard", "whole", domain="com.microsoft", axis=0, group_size=4),
        node("MatMul", "x whole", "product"),
        node("Cast", "flag", "condition", to=9),
        node("If", "condition", "branch", **arms),
        node("Layer", "product", "call", domain="my"),
    ]
    path = save(tmp_path / "m.onnx", nodes, {"x": [2, 8], "flag": []}, weights(shard=(2, 3)), functions=[function])
    graph = streamplan.load_graph(path)
    assert collectives(graph) == ["whole", "branch", "call/out"]
    assert edge_sizes(graph)["whole", "product"] == 8 * 3 * 4


def test_a_dumps_fused_collectives_keep_their_order_and_their_cores(tmp_path):
    nodes = [
        ge_node("x", "Data"),
        ge_node("w", "Const", shape=(1024, 1024)),
        ge_node("gather", "HvdCallbackAllgather", ["w:0"]),
        ge_node("product", "MatmulAllReduce", ["x:0", "w:0"]),
        ge_node("dispatch", "MoeDistributeDispatch", ["x:0"]),
        ge_node("record", "Send", ["x:-1"]),
    ]
    (path := tmp_path / "dump.txt").write_text(ge_proto(main=nodes))
    graph = streamplan.load_graph(path)
    kinds = {name: by_name(graph)[name].work.kind for name in collectives(graph)}
    assert kinds == {"gather": "communication", "product": "matrix", "dispatch": "vector"}


def test_a_profile_marks_fused_collectives_in_the_order_in_which_they_ran(tmp_path):
    header, *rows = rows_of([task(name, 10) for name in ("second", "first", "other")])
    for row in rows[:2]:
        row[header.index("Type")] = "MoeDistributeDispatchV2"
    (path := tmp_path / "kernel_details.csv").write_text(table([header, *rows]))
    given = Graph([Op(name, 1) for name in ("first", "second", "other")])
    graph = streamplan.load_graph(given, profile=path, hardware="ascend-910b")
    assert (collectives(graph), list(edge_sizes(graph))) == (["first", "second"], [("second", "first")])
    assert graph.ops[0].demand["aiv"] == 8
