"""Reads the graph of a `.pt2` file from its JSON alone. `torch.export.load` would unpickle parts, and so run code."""

import io
import json
import math
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from streamplan.formats.documents import stem
from streamplan.importers.archives import DAMAGE, DAMAGED, member
from streamplan.importers.pytorch.bounds import Bounds, Range
from streamplan.importers.pytorch.inlining import inlined
from streamplan.importers.pytorch.ops import ProgramSource
from streamplan.importers.pytorch.program import VALUE, Call, Guess, TensorInfo, TorchProgram
from streamplan.importers.source import check_shape
from streamplan.models.errors import InputError
from streamplan.models.limits import check_graph_size, check_nesting

MAX_JSON_BYTES = 1 << 29
_GRAPH = re.compile(r"(.*/)?(models/[^/]+|serialized_exported_program)\.json")
# By the numbers of the export schema's ScalarType. Any other type takes one byte.
_DTYPES = {3: "int16", 4: "int32", 5: "int64", 6: "fp16", 7: "fp32", 8: "fp64", 12: "bool", 13: "bf16", 28: "int16"}
_DTYPES |= {9: "complex32", 10: "complex64", 11: "complex128", 34: "int32", 35: "int64"}
_DTYPES |= dict.fromkeys(range(29, 34), "fp8")
_CONFIGS = ("_weights_config.json", "_constants_config.json")
_STORED = {"parameter": "parameter_name", "buffer": "buffer_name", "tensor_constant": "tensor_constant_name"}


def read(data: bytes, where: str) -> ProgramSource:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if not (graphs := sorted(filter(_GRAPH.fullmatch, archive.namelist()))):
                raise InputError(
                    "this archive holds no exported graph; save a model with torch.export.save, or a workbook as CSV"
                )
            document = _json(archive, graphs[0])
            module = document["graph_module"]
            configs = [name for name in archive.namelist() if name.endswith(_CONFIGS)][: len(_CONFIGS)]
            files = {name: entry for config in configs for name, entry in _json(archive, config)["config"].items()}
        program, first_name = inlined(_graph(module["graph"], _bounds(document))), dict[str, str]()
        for spec in module["signature"]["input_specs"]:
            program.objects.update(_values(spec.get("custom_obj", {}).get("arg")))
            for kind in _STORED.keys() & spec.keys():
                name = str(spec[kind][_STORED[kind]])
                file = files.get(name, {}).get("path_name", name)
                shape = program.tensors[value := spec[kind]["arg"]["name"]]
                program.weights[value] = first_name.setdefault(f"{file} {shape}", name)
                if kind != "tensor_constant":
                    program.stored[name] = program.weights[value]
                program.storages[value] = f"storage {file}"
    except InputError:
        raise
    except DAMAGE:
        raise InputError(DAMAGED) from None
    except (LookupError, TypeError, AttributeError):
        raise InputError("its graph is not as torch.export.save writes it; use streamplan.from_torch") from None
    return ProgramSource(program, stem(where))


def _json(archive: zipfile.ZipFile, name: str) -> Any:
    if archive.getinfo(name).file_size > MAX_JSON_BYTES:
        raise InputError(f"its graph takes more than {MAX_JSON_BYTES} bytes; export a part of the model")
    return json.loads(member(archive, name))


def _bounds(document: dict[str, Any]) -> Bounds:
    ranges: dict[str, Range] = {
        name: (own.get("min_val") or 0, math.inf if own.get("max_val") is None else own["max_val"])
        for name, own in document.get("range_constraints", {}).items()
    }
    for meta in document["graph_module"]["graph"]["tensor_values"].values():
        for size in (size["as_expr"] for size in meta["sizes"] if size.get("as_expr", {}).get("hint")):
            if symbol := re.match(r"Symbol\('(\w+)'", size["expr_str"]):
                ranges[symbol[1]] = (size["hint"].get("as_int", 1),) * 2
    return Bounds(ranges)


def _graph(graph: dict[str, Any], bounds: Bounds, depth: int = 0) -> TorchProgram:
    check_nesting(5 * depth)  # the levels of JSON from one graph to the next
    check_graph_size(ops=len(graph["nodes"]))
    tensors = {name: _info(meta, bounds) for name, meta in graph["tensor_values"].items()}
    calls = [_call(node, at, bounds, depth) for at, node in enumerate(graph["nodes"])]
    return TorchProgram(
        calls, tensors, inputs=list(_values(graph.get("inputs"))), results=list(_values(graph.get("outputs")))
    )


def _info(meta: dict[str, Any], bounds: Bounds) -> TensorInfo:
    shape, strides = ([_size(size, bounds) for size in meta[key]] for key in ("sizes", "strides"))
    is_bound = any("as_expr" in size and not size["as_expr"].get("hint") for size in meta["sizes"])
    guess: Guess = "unbounded" if None in shape else "bound" if is_bound else None
    return TensorInfo(_checked(shape), _checked(strides), _DTYPES.get(meta["dtype"], "int8"), guess)


def _size(size: dict[str, Any], bounds: Bounds) -> int | None:
    """Read a size. A symbolic one takes its hint, which is the example's size, or else its upper bound."""
    if (symbolic := size.get("as_expr")) and not symbolic.get("hint"):
        return bounds.upper(symbolic["expr_str"])
    return max(0, int((symbolic["hint"] if symbolic else size).get("as_int", 1)))


def _checked(sizes: list[int | None]) -> tuple[int, ...]:
    shape = tuple(1 if size is None else size for size in sizes)
    check_shape(shape)
    return shape


def _call(node: dict[str, Any], at: int, bounds: Bounds, depth: int) -> Call:
    given = {str(argument["name"] or place): argument["arg"] for place, argument in enumerate(node["inputs"])}
    outputs, stack = list(_values(node["outputs"])), node.get("metadata", {}).get("nn_module_stack", "")
    return Call(
        name=str(node.get("name") or next(iter(outputs), f"call_{at}")),
        target=node["target"].removeprefix("torch.ops.").replace("_operator.", "python."),
        scope=[*stack.rpartition(";")[2].split(","), ""][1],
        arguments={name: values for name, value in given.items() if (values := list(_values(value)))},
        switches={name: value["as_bool"] for name, value in given.items() if "as_bool" in value}
        | {name: bool(value.get("as_float")) for name, value in given.items() if name == "dropout_p"},
        outputs=outputs,
        bodies=[
            _graph(value["as_graph"]["graph"], bounds, depth + 1) for value in given.values() if "as_graph" in value
        ],
        written={name: _written(value) for name, value in given.items()},
        wraps=next(
            (one["as_operator"].removeprefix("torch.ops.") for one in given.values() if "as_operator" in one), ""
        ),
    )


def _written(argument: Any) -> object:
    """Return an argument's numbers, flags and texts, with `VALUE` in place of each name that `_values` yields."""
    if isinstance(argument, list):
        return [_written(item) for item in argument]
    if not isinstance(argument, dict):
        return argument
    if argument.keys() & {"as_none", "as_graph", "as_operator"}:
        return None
    return VALUE if argument.keys() & {"name", "as_name"} else _written(next(iter(argument.values()), None))


def _values(argument: Any) -> Iterator[str]:
    """Yield the names of the tensors and computed numbers in an argument, however it nests them."""
    if isinstance(argument, list):
        for item in argument:
            yield from _values(item)
    elif isinstance(argument, dict) and "as_graph" not in argument:
        for key, item in argument.items():
            yield from [item] if key in ("name", "as_name") and isinstance(item, str) else _values(item)
