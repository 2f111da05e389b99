"""The vendor's torchair on a CPU, with only its native module replaced. It builds the real GE graph, and runs nothing.

Importing torchair patches dynamo and takes over SIGINT, so it lives in a child process. `scripts/test` unpacks the
`torch-npu` wheel into a folder of the environment that is not on Python's path.
"""

import multiprocessing
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import reduce
from pathlib import Path
from typing import NamedTuple
from unittest.mock import MagicMock

import pytest

FOLDER = Path(sys.prefix, "vendor", "torch_npu", "dynamo")


class Node(NamedTuple):
    type: str
    data: list[str]
    control: list[str]
    attributes: dict
    """Its strings and flags."""


loaded = []
"""In the child: each graph that torchair has handed to GE, as nodes by name."""


def child():
    """An executor whose one process can import torchair."""
    if not (FOLDER / "torchair").is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("torchair is missing; run scripts/test")
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _import_torchair)


def compile_in_child(source, model, settings=None):
    """Apply a generated file to a model of `torchair_models`. Returns the GE graph, or None if GE got none.

    `settings` are those of a `CompilerConfig`, by their dotted names. With `debug.run_eagerly`, torchair's last FX
    graph runs on the CPU, and must give the model's results.
    """
    import torch
    import torchair
    from torchair_models import case

    settings = {"export.experimental.enable_record_nn_module_stack": True, **(settings or {})}
    own, config, planned = case(model), torchair.CompilerConfig(), {"__name__": "planned"}
    for name, value in settings.items():
        *path, last = name.split(".")
        setattr(reduce(getattr, path, config), last, value)
    torch._dynamo.reset()
    loaded.clear()
    exec(source, planned)
    try:
        module = planned["load"](own.exported, config=config)
        assert config.post_grad_custom_pre_pass.value is settings.get("post_grad_custom_pre_pass")
        if settings.get("debug.run_eagerly"):
            own.assert_runs_like_the_model(module)
        else:
            module(*own.inputs[0], **own.inputs[1])
    except planned["PlanError"] as error:
        raise ValueError(str(error)) from None  # Its own class cannot be pickled.
    return loaded[-1] if loaded else None


def run_in_child(code, folder, variables):
    """Run Python as a user would in that folder. Returns the last GE graph."""
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    loaded.clear()
    exec(code, variables)
    return loaded[-1]


def swap_tanh_for_sigmoid(module, example_inputs, config):
    """A user's own pass."""
    import torch

    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.tanh.default):
        node.target = torch.ops.aten.sigmoid.default


def _import_torchair():
    native = MagicMock(TorchNpuGraphBase=_Session)
    native.check_cann_compat.return_value = ""
    native.get_registered_ir_def.return_value = ("ERROR", None, None, None)
    sys.modules["torchair.core._torchair"] = native
    sys.path.append(str(FOLDER))
    warnings.filterwarnings("ignore", "Failed to import torchair")  # The converters of torch_npu's own operators.
    import torchair  # noqa: F401


class _Session:
    """Takes the bytes that GE would get. Its outputs are zeros."""

    def __init__(self, name):
        self.outputs = 0

    def load(self, serialized, options, input_placements, output_types, executor):
        from torchair._ge_concrete_graph.ge_ir_pb2 import ModelDef

        loaded.append({op.name: _node(op) for op in ModelDef.FromString(serialized).graph[0].op})
        self.outputs = len(output_types)

    def set_hint_shape(self, inputs, outputs):
        pass

    def compile(self):
        pass

    def run(self, arguments):
        import torch

        return [torch.zeros(()) for _ in range(self.outputs)]


def _node(op):
    inputs = [tensor.rpartition(":") for tensor in op.input if tensor]
    kinds = {key: value.WhichOneof("value") for key, value in op.attr.items()}
    return Node(
        op.type,
        [name for name, _, port in inputs if port != "-1"],
        [name for name, _, port in inputs if port == "-1"],
        {
            key: op.attr[key].s.decode() if kind == "s" else op.attr[key].b
            for key, kind in kinds.items()
            if kind in ("s", "b")
        },
    )
