"""Recipes for a PyTorch mixture of experts, with their code run through the vendor's torchair."""

import ast
import re
from functools import cache

import networkx as nx
import pytest
import torch
import vendor_torchair
from recipe_models import EXAMPLE, Decoder, compile_edited, compile_waiting
from recipe_reader import follow

import streamplan
from streamplan.exporters.recipe.calls import Calls
from streamplan.exporters.recipe.changes import Change, Edit
from streamplan.exporters.recipe.outline import Part, Piece
from streamplan.models.core_limits import with_exact_limits


@cache
def graph():
    with torch.device("meta"), torch.no_grad():
        exported = torch.export.export(Decoder().half().eval(), (torch.empty(EXAMPLE).half(),))
    return streamplan.from_torch(exported, hardware="ascend-910b", estimate_modes=True)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    plan = streamplan.solve(graph(), target="recipe", method="greedy", streams=3, work_limit=50, workers=1)
    path = tmp_path_factory.mktemp("recipe") / "recipe.md"
    streamplan.export(graph(), plan, "recipe", path, max_changes=3)
    return path.read_text("utf-8")


def test_the_page_speaks_of_modules_and_gives_its_stated_times(page):
    steps = follow(graph(), page)
    assert len(steps) > 1 and "In module `layers.{i}`, for i = 0-1:" in page
    assert "module `layers.{i}.shared_expert`" in page and not re.search(r"linear_\d", page)
    for step in steps:
        verdict = streamplan.check(graph(), step.plan)
        assert verdict.valid and verdict.makespan_ns == step.time_ns
        assert set(step.listed_waits) <= set(step.plan.events)


@pytest.fixture(scope="module")
def child():
    with vendor_torchair.child() as executor:
        yield executor


def wrappers(code):
    """For each module that the code names: its path, its number, and the lines that it stands inside."""
    around = []
    for line in code.splitlines():
        if "  # " not in line:
            around = [line] if line[0] != " " and not (around and around[-1].startswith("side")) else [*around, line]
        elif named := re.search(r"  # module (\S+)(?: for n = 0-(\d))?$", line):
            for i in range(2):
                yield from ((named[1].format(i=i, n=n), n, around) for n in range(int(named[2] or 0) + 1))


def test_the_pages_code_gives_ge_the_plans_streams_and_limits(page, child):
    setup, *changes = re.findall(r"^```python\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)
    nodes = child.submit(compile_edited, setup, [one for code in changes for one in wrappers(code)]).result()
    plan = with_exact_limits(graph(), graph().hardware, follow(graph(), page)[-1].plan)
    planned = [(op, at) for at, stream in enumerate(plan.streams) for op in stream.ops if "/linear" in op]
    planned.sort(key=lambda pair: graph().index[pair[0]])
    products = [node.attributes for node in nodes.values() if node.type.startswith("MatMul")]
    assert len(plan.streams) > 1 and plan.core_limits
    for (name, stream), attributes in zip(planned, products, strict=True):
        own = graph().ops[graph().index[name]].demand
        assert attributes.get("_user_stream_label") == (f"stream_{stream}" if stream else None)
        assert min(int(attributes.get("_op_aicore_num", 24)), own["aic"]) == plan.core_limits.get(name, own)["aic"]


def two_ops():
    root = Part((), None)
    return root, tuple(Part((Piece("op", name),), root) for name in ("second", "first"))


def test_the_wait_holds_back_the_product_of_a_linear_with_a_bias(child):
    (root, parts), calls = two_ops(), Calls("torchair")

    def is_held(lines):
        nodes = child.submit(compile_waiting, "\n".join(calls.setup(2)), lines).result()
        edges = nx.DiGraph((source, name) for name, node in nodes.items() for source in node.data + node.control)
        return nx.has_path(edges, *(name for name, node in nodes.items() if node.type.startswith("MatMul")))

    assert is_held(calls.code(Change((Edit("wait", parts),), root, (root,))))
    assert not is_held([])


@pytest.mark.usefixtures("child")
def test_torch_npu_defines_every_call_that_the_page_can_show():
    """torch_npu cannot be imported without an NPU's libraries, so its source is read."""
    (root, parts), calls = two_ops(), Calls("npu")
    edits = Edit("wait", parts), Edit("move", parts, 1), Edit("limit", parts, cores=(1, 2))
    code = ast.parse("\n".join([*calls.setup(2), *calls.data_wait(), *calls.code(Change(edits, root, (root,)))]))
    used = {getattr(node.func, "attr", None) for node in ast.walk(code) if isinstance(node, ast.Call)} - {None}
    files = ("utils.py", "streams.py", "npugraph_ex/scope/__init__.py")
    sources = [ast.parse((vendor_torchair.FOLDER.parent / "npu" / name).read_text("utf-8")) for name in files]
    defined = {
        node.name for source in sources for node in ast.walk(source) if isinstance(node, ast.FunctionDef | ast.ClassDef)
    }
    assert len(used) > 6 and used - defined == {"record_stream"} and hasattr(torch.Tensor, "record_stream")
