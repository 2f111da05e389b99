"""Wherever a model keeps a tensor, its external-data path is not followed out of the model's folder."""

import io
import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_models import node, save, value

import streamplan
from streamplan import InputError
from streamplan.importers.onnx_model.external import external_tensors
from streamplan.importers.onnx_model.split import open_splitter

PLACES = ["initializer", "sparse", "constant", "sparse constant", "subgraph", "function", "default", "training"]


def write_model(folder, place, location):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[2], data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=location)
    sparse = helper.make_sparse_tensor(tensor, helper.make_tensor("at", TensorProto.INT64, [2], [0, 1]), [2])
    holder = helper.make_graph([node("Identity", "w", "out")], "holder", [], [value("out", [2])], [tensor])
    constant, call = node("Constant", "", "w", value=tensor), node("F", "", "w", domain="my")
    true = node("Constant", "", "true", value=helper.make_tensor("true", TensorProto.BOOL, [], [1]))
    makers = {
        "constant": [constant],
        "sparse constant": [node("Constant", "", "w", sparse_value=sparse)],
        "subgraph": [true, node("If", "true", "w", then_branch=holder, else_branch=holder)],
        "function": [call],
        "default": [call],
        "training": [node("Relu", "x", "w")],
    }.get(place, [])
    path = save(folder / "m.onnx", [*makers, node("Add", "x w", "y")], {"x": [2]})
    model = onnx.load(path, load_external_data=False)
    if place == "initializer":
        model.graph.initializer.append(tensor)
    elif place == "sparse":
        model.graph.sparse_initializer.append(sparse)
    elif place == "training":
        model.training_info.add(initialization=holder)
    elif place in ("function", "default"):
        function = model.functions.add(domain="my", name="F", output=["w"], node=[constant])
        if place == "default":
            function.attribute_proto.extend(constant.attribute)
            function.node[0].attribute[0].ClearField("t")
            function.node[0].attribute[0].ref_attr_name = "value"
    path.write_bytes(model.SerializeToString())
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (inner := tmp_path / "model").mkdir()
    for path in (tmp_path / "outside.bin", inner / "inside.bin"):
        path.write_bytes(np.float32([1, 2]).tobytes())
    (inner / "link.bin").symlink_to(tmp_path / "outside.bin")
    (inner / "up").symlink_to(tmp_path)
    monkeypatch.chdir(tmp_path)
    return inner


@pytest.fixture
def opened(monkeypatch):
    """The paths that Python opens, and the tensors whose file onnx is asked for."""
    paths = []

    def spy(real):
        return lambda path, *rest, **named: paths.append(str(path)) or real(path, *rest, **named)

    for target, real in (("builtins.open", open), ("io.open", io.open), ("os.open", os.open)):
        monkeypatch.setattr(target, spy(real))
    monkeypatch.setattr(onnx.external_data_helper, "load_external_data_for_tensor", lambda *_: paths.append("a.bin"))
    return paths


@pytest.mark.parametrize("place", PLACES)
def test_a_path_out_of_the_folder_is_refused_unopened(folder, opened, place):
    absolute = str(folder.parent / "outside.bin")
    for location in ("../outside.bin", "..\\outside.bin", absolute, "link.bin", "up/outside.bin"):
        with pytest.raises(InputError, match=r"no path within the model's folder|a link out of the model's folder"):
            open_splitter(write_model(folder, place, location))
    assert not [path for path in opened if path.endswith(".bin")]


@pytest.mark.parametrize("place", PLACES)
def test_a_file_in_the_folder_is_taken_in(folder, opened, place):
    model = open_splitter(write_model(folder, place, "inside.bin"))
    assert not external_tensors(model.source.proto)
    assert {path for path in opened if path.endswith(".bin")} == {os.path.realpath(folder / "inside.bin")}


@pytest.mark.parametrize("place", PLACES)
def test_planning_opens_no_weights_at_all(folder, opened, place):
    """Not even in the working folder, where onnx would look."""
    for location in ("outside.bin", "inside.bin"):
        assert streamplan.load_graph(write_model(folder, place, location)).ops[-1].name == "y"
    assert str(folder / "m.onnx") in opened and not [path for path in opened if path.endswith(".bin")]
