"""GE dumps and Ascend profiles, written from the formats' descriptions."""

import csv
import io
import json
from pathlib import Path

EPOCH_US = 1_736_408_883_704_643


def node(name, kind="Relu", inputs=(), shape=(64, 1024), stream=None, subgraphs=(), **attributes):
    return {
        "name": name,
        "type": kind,
        "inputs": inputs,
        "shape": shape,
        "stream": stream,
        "calls": subgraphs,
        "attr": attributes,
    }


def ge_proto(**graphs):
    """As GE writes it: zero values are left out, and there are fields that we do not read."""

    def tensor(side, shape):
        dims = " ".join(f"dim: {size}" for size in shape)
        return f'    {side}_desc {{\n dtype: DT_FLOAT16\n shape {{ {dims} }}\n layout: "ND"\n size: 64\n    }}\n'

    def value(item):
        return (
            f"s: {json.dumps(item)}"
            if isinstance(item, str)
            else f"b: {str(item).lower()}"
            if isinstance(item, bool)
            else f"i: {item}"
        )

    text = 'name: "model"\nversion: 1\n'
    for graph, nodes in graphs.items():
        shapes = {one["name"]: one["shape"] for one in nodes}
        text += f'graph {{\n  name: "{graph}"\n'
        for one in nodes:
            text += f'  op {{\n    name: {json.dumps(one["name"])}\n    type: "{one["type"]}"\n'
            text += "".join(f"    input: {json.dumps(source)}\n" for source in one["inputs"])
            text += "".join(
                f'    attr {{ key: "{key}" value {{ {value(item)} }} }}\n' for key, item in one["attr"].items()
            )
            text += f"    stream_id: {one['stream']}\n" if one["stream"] else ""
            text += "".join(
                tensor("input", shapes.get(s.rpartition(":")[0], ())) for s in one["inputs"] if not s.endswith(":-1")
            )
            text += tensor("output", one["shape"]) + "".join(f'    subgraph_name: "{name}"\n' for name in one["calls"])
            text += "    has_out_attr: true\n    from_the_future { depth: 2 kinds: [A, B] }\n  }\n"
        text += "}\n"
    return text


def atc_json(nodes, chip="Ascend910B2"):
    """As `atc --mode=1` writes it: keys in order, zero values left out, and null for a message with no fields."""

    def tensor(shape):
        return {"dtype": "DT_FLOAT16", "layout": "ND", "shape": {"dim": list(shape)} if shape else None}

    def op(one):
        kinds = {str: "s", bool: "b", int: "i"}
        fields = {
            "attr": [{"key": key, "value": {kinds[type(item)]: item}} for key, item in one["attr"].items()],
            "input": list(one["inputs"]),
            "input_desc": [tensor(shapes[s.rpartition(":")[0]]) for s in one["inputs"] if not s.endswith(":-1")],
            "name": one["name"],
            "output_desc": [tensor(one["shape"]), None],
            "stream_id": one["stream"],
            "type": one["type"],
        }
        return {key: value for key, value in fields.items() if value}

    shapes = {one["name"]: one["shape"] for one in nodes}
    graph = {"name": "main", "op": list(map(op, nodes))}
    attributes = [{"key": "tasks", "value": None}, {"key": "soc_version", "value": {"s": chip}}]
    return json.dumps({"attr": attributes, "graph": [graph], "name": "model"}, indent=4)


def ge_onnx(nodes):
    def ints(name, values):
        return f'    attribute {{ name: "{name}" {" ".join(f"ints: {v}" for v in values)} type: INTS }}\n'

    shapes = {one["name"]: one["shape"] for one in nodes}
    text = 'ir_version: 8\nproducer_name: "GE"\ngraph {\n'
    for one in nodes:
        text += "  node {\n" + "".join(f"    input: {json.dumps(source)}\n" for source in one["inputs"])
        text += f'    output: "{one["name"]}:0"\n    name: "{one["name"]}"\n    op_type: "ge:{one["type"]}"\n'
        for key, item in {"stream_id": one["stream"] or 0, "output_desc_dtype:0": "DT_FLOAT16", **one["attr"]}.items():
            field = f"s: {json.dumps(item)} type: STRING" if isinstance(item, str) else f"i: {int(item)} type: INT"
            text += f'    attribute {{ name: "{key}" {field} }}\n'
        text += ints("output_desc_shape:0", one["shape"])
        for at, source in enumerate(source for source in one["inputs"] if not source.endswith(":-1")):
            packed = {"input_desc_dtype": "DT_FLOAT16", "input_desc_shape": list(shapes[source.rpartition(":")[0]])}
            text += f'    attribute {{ name: "input_desc_{at}" s: {json.dumps(json.dumps(packed))} type: STRING }}\n'
        text += "  }\n"
    return text + '  name: "main"\n}\n'


def task(name, us, unit="AI_VECTOR_CORE", blocks=8, mix=0, step=1, gap=0, stream=2, rank=0, shape=""):
    return locals()


HEADER = (
    "Step Id,Device_id,Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us),Block Dim,Mix Block Dim,"
    "Input Shapes,Input Data Types"
)


def rows_of(tasks):
    """Each task starts `gap` us after the one before it ends."""
    rows, now = [HEADER.split(",")], 125
    for one in tasks:
        now += round(one["gap"] * 1000)
        start, now = f"{EPOCH_US + now // 1000}.{now % 1000:03}\t", now + round(one["us"] * 1000)
        kind, shape = one["name"].rstrip("0123456789_"), f'"{one["shape"]}"'
        cells = one["step"], one["rank"], one["stream"], one["name"], kind, one["unit"], start, f"{one['us']:.3f}"
        rows.append([*map(str, (*cells, one["blocks"], one["mix"])), shape, "FLOAT16" * bool(one["shape"])])
    return rows


def table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def write_profile(path, tasks):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(table(rows_of(tasks)), encoding="utf-8")
    return path
