"""Small sound files of others' formats, for the fuzzer to damage."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import onnx
from fuzz_mutations import zipped

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests" / "support"))

import ascend_files as ascend  # noqa: E402
import onnx_models as models  # noqa: E402


def onnx_files(folder):
    node, value, path = models.node, models.value, folder / "seed.onnx"
    arm = onnx.helper.make_graph([node("Relu", "x", "kept")], "arm", [], [value("kept")])
    body = onnx.helper.make_graph(
        [node("Add", "state row", "new"), node("Neg", "new", "each")],
        "body",
        [value("state", [4]), value("row", [4])],
        [value("new"), value("each")],
    )
    ours = {"domain": "com.microsoft"}
    graphs = [
        [
            node("Shape", "x", "size"),
            node("Gather", "size zero", "rows"),
            node("Constant", "", "rest", value=models.integers(rest=[-1])[0]),
            node("Concat", "rows rest", "shape", axis=0),
            node("Reshape", "x shape", "flat"),
            node("Range", "start stop step", "steps"),
            node("ConstantOfShape", "size", "ones"),
            node("Tile", "flat twice", "y"),
        ],
        [
            node("Conv", "image k", "conv", pads=[1, 1, 1, 1], strides=[1, 1], kernel_shape=[3, 3], group=1),
            node("MaxPool", "conv", "pool", kernel_shape=[2, 2], strides=[2, 2]),
            node("Transpose", "pool", "turned", perm=[0, 2, 3, 1]),
            node("Split", "turned", "left right", axis=3),
            node("Einsum", "x w", "y", equation="ij,jk->ik"),
        ],
        [
            node("Cast", "start", "flag", to=onnx.TensorProto.BOOL),
            node("If", "flag", "chosen", then_branch=arm, else_branch=arm),
            node("Scan", "b chosen", "last all", body=body, num_scan_inputs=1, scan_output_axes=[0]),
            node("Gemm", "all w b", "y", transB=1),
        ],
        [
            node("FusedMatMul", "x w", "fused", transA=0, **ours),
            node("MatMulNBits", "fused w", "packed", N=4, **ours),
            node("SkipLayerNormalization", "packed x b", "y", **ours),
            node("ReorderOutput", "image", "plain", channels=2, domain="com.microsoft.nchwc"),
            node("Upsample", "plain", "larger", scales=[1, 1, 2, 2], domain="com.microsoft.nchwc"),
        ],
    ]
    stored = models.weights(k=(2, 2, 3, 3), w=(4, 4), b=(4,))
    stored += models.integers(zero=[0], start=1, stop=5, step=1, twice=[2, 1])
    for nodes in graphs:
        read = {name for one in nodes for name in one.input} | {"x"}
        inputs = {name: shape for name, shape in {"x": [3, 4], "image": [1, 2, 8, 8]}.items() if name in read}
        yield models.save(path, nodes, inputs, [one for one in stored if one.name in read]).read_bytes()
    for build in (models.loop, models.calls):
        model = onnx.load(build(path))
        for weight in model.graph.initializer:
            weight.raw_data = weight.raw_data if len(weight.raw_data) < 100 else b""
        yield model.SerializeToString()


def external_model(folder):
    model = onnx.load(models.towers(folder / "external.onnx", widths=(4,)))
    onnx.save(model, folder / "external.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    return (folder / "external.onnx").read_bytes()


def runtime_profile(folder):
    events = json.loads(models.write_profile(folder / "seed.json", [models.tower_kernels(1)] * 2).read_text())
    events = [event for event in events if "_fence_" not in event["name"]]
    for event in (event for event in events if event["name"].startswith("up0")):
        event["args"] |= {"input_type_shape": [{"float": [8, 32]}], "output_type_shape": [{"float": [8, 4]}]}
    return encoded(events)


def ge_dumps():
    node = ascend.node
    main = [
        node("x", "Data"),
        node("mm", "MatMulV2", ["x:0", "x:0"], stream=1, tvm_blockdim=12, fusion_scope=1),
        node("act", "Conv2D", ["mm:0", "x:0"], stream=1, fusion_scope=1, _stream_label="side"),
    ]
    events = [
        node("x", "Const"),
        node("send", "Send", ["x:-1"], event_id=1),
        node("recv", "Recv", stream=1, event_id=1),
        node("sum", "HcomAllReduce", ["x:0", "recv:-1"], stream=1),
    ]
    calls = [node("x", "Data"), node("call", "PartitionedCall", ["x:0"], subgraphs=["inner"])]
    inner = [node("y", "Data", _parent_node_index=0), node("loop", "While", ["y:0"], subgraphs=["body"])]
    protos = [{"main": main}, {"main": events}, {"main": calls, "inner": inner, "body": [node("z")]}]
    others = ([write(one).encode() for one in (main, events)] for write in (ascend.ge_onnx, ascend.atc_json))
    return [ascend.ge_proto(**one).encode() for one in protos], *others


def device_tables():
    """For docs/examples/article.json."""
    units = {"B": "AI_CORE", "C": "MIX_AIC", "H": "COMMUNICATION"}
    tasks = [ascend.task(name, 5.5, units.get(name, "AI_VECTOR_CORE"), shape="8,8") for name in "ABCDEFGH"]
    details = ascend.rows_of([*tasks, *(task | {"step": 2} for task in tasks[:5])])
    titles = "Device_id,Stream ID,Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us),Block Dim"
    summary = [titles.split(","), *(row[1:9] for row in ascend.rows_of(tasks)[1:])]
    return [ascend.table(rows).encode() for rows in (details, summary)]


def _span(name, category, start, **args):
    return {"ph": "X", "name": name, "cat": category, "ts": start, "dur": 4.5, "pid": 7, "tid": 2, "args": args}


def ascend_trace():
    device = {"ph": "M", "name": "process_name", "pid": 7, "args": {"name": "Ascend Hardware"}}
    tasks = [_span(name, "", 5 * at, **{"Task Type": "AI_CORE"}) for at, name in enumerate("ABCDEFGH")]
    return encoded([device, *tasks])


def own_trace(names):
    events = [_span(name, "streamplan.op", 5 * at, type="Add") for at, name in enumerate(names)]
    events += [_span("transfer 0", "streamplan.transfer", 5), _span("run", "streamplan.run", 0) | {"dur": 60}]
    return encoded({"traceEvents": events})


def torch_traces():
    """For the graph of `archive`: on a CPU, with CUDA and on an NPU."""
    calls = [_span("ProfilerStep#1", "user_annotation", 0)]
    calls += [_span(f"aten::{name}", "cpu_op", 10 * at) for at, name in enumerate(("linear", "view", "relu_"))]
    cuda, npu = [], []
    for at in (0, 2):
        cuda += [_span("launch", "cuda_runtime", 10 * at + 1, correlation=at)]
        cuda += [_span("kernel", "kernel", 10 * at + 50, correlation=at, grid=[4, 2, 1])]
        npu += [_span("kernel", "", 10 * at + 50, **{"Task Type": "AI_CORE"})]
        npu += [_span("", "async_npu", 10 * at + ts) | {"ph": ph, "id": at} for ph, ts in (("s", 1), ("f", 50))]
    chip = {"deviceProperties": [{"name": "NVIDIA H100 80GB HBM3"}]}
    return [encoded(chip | {"traceEvents": calls + more}) for more in ([], cuda, npu)]


def execution_trace():
    """Of the same calls as `torch_traces`, in the schemas 1.0.1 and 1.1.1."""
    old, new, tensor = [], [], [5, 6, 0, 4, 4, "cuda:0"]
    for at, name in enumerate(("linear", "view", "relu_"), 2):
        node, schema = {"id": at, "name": f"aten::{name}"}, f"aten::{name}(Tensor(a!) self, int[] size) -> Tensor"
        sides = {
            "input": ([tensor, [2]], ["Tensor(float)", "GenericList[Int]"]),
            "output": ([tensor], ["Tensor(float)"]),
        }
        old.append(node | {"parent": 1, "op_schema": schema})
        new.append(node | {"ctrl_deps": 1, "attrs": [{"name": "op_schema", "value": schema}]})
        for side, (values, types) in sides.items():
            old[-1] |= {f"{side}s": values, f"{side}_types": types}
            new[-1][f"{side}s"] = {"values": values, "types": types}
    return [encoded({"schema": schema, "pid": 2, "nodes": nodes}) for schema, nodes in (("1.0.1", old), ("1.1.1", new))]


def archive():
    """The parts of a `.pt2` file that are read."""

    def call(target, output, **inputs):
        return {
            "target": f"torch.ops.{target}",
            "inputs": [{"name": name, "arg": argument} for name, argument in inputs.items()],
            "outputs": [tensor(output)],
            "metadata": {"nn_module_stack": "L__self__,,Model;L__self__layer,layer,Linear"},
        }

    def tensor(name):
        return {"as_tensor": {"name": name}}

    def graph(names, *nodes):
        sizes = [{"as_int": 4}, {"as_expr": {"expr_str": "s0", "hint": {"as_int": 4}}}]
        meta = {"dtype": 7, "sizes": sizes, "strides": [{"as_int": 4}, {"as_int": 1}]}
        return {"nodes": nodes, "tensor_values": dict.fromkeys(names, meta)}

    arm = {"as_graph": {"graph": graph("e", call("aten.mm.default", "e", self=tensor("e")))}}
    whole = graph(
        "wabc",
        call("aten.linear.default", "a", input=tensor("w"), weight=tensor("w")),
        call("aten.view.default", "b", self=tensor("a"), size={"as_ints": [4, 4]}),
        call("aten.relu_.default", "c", self=tensor("b"), train={"as_bool": False}),
        call("higher_order.cond", "d", arm=arm, operands={"as_tensors": [{"name": "c"}]}),
    )
    signature = {"input_specs": [{"parameter": {"arg": {"name": "w"}, "parameter_name": "layer.weight"}}]}
    return zipped(
        {
            "m/models/model.json": encoded({"graph_module": {"graph": whole, "signature": signature}}),
            "m/data/weights/model_weights_config.json": encoded({"config": {"layer.weight": {"path_name": "w_0"}}}),
        }
    )


def arrays():
    members = {}
    for name, array in {"x": np.ones((2, 3), np.float32), "ids": np.arange(4), "text": np.array(["a"])}.items():
        np.save(content := io.BytesIO(), array)
        members[f"{name}.npy"] = content.getvalue()
    return zipped(members)


def drawings():
    """GraphML and node-link JSON."""
    import networkx as nx

    graph = nx.DiGraph(name="drawn")
    graph.add_node("a", duration_us=1.5, demand="aic=4", device=0, exclusive=False, position=1)
    graph.add_node("b", duration_us=2, cores=2, pool="aiv", modes='[{"duration_us": 3}]', stream="side")
    graph.add_edge("a", "b", bytes=64, tensor="t")
    return "\n".join(nx.generate_graphml(graph)).encode(), encoded(nx.node_link_data(graph, edges="edges"))


def encoded(document):
    return json.dumps(document).encode()
