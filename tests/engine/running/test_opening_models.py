import io
import zipfile

import numpy as np
import pytest
from onnx_models import towers
from toy_model import toy_graph

import streamplan
from streamplan.models.errors import InputError
from streamplan.running.opening import open_model, read_inputs

X = np.arange(8 * 32, dtype=np.float32).reshape(8, 32)


def saved(save, *arrays, **named):
    save(data := io.BytesIO(), *arrays, **named)
    return data.getvalue()


def zipped(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("notes.txt", "hello")


def test_a_model_is_told_by_its_content_and_takes_inputs_in_any_form(tmp_path):
    path = towers(tmp_path / "model.onnx").rename(tmp_path / "model.pt2")
    np.savez(tmp_path / "named.npz", x=np.asfortranarray(X.astype(">f4")))
    np.savez_compressed(tmp_path / "plain.npz", X)
    for inputs in ({"x": X}, (X,), X, tmp_path / "named.npz", str(tmp_path / "plain.npz")):
        assert np.array_equal(open_model(path, inputs=inputs).inputs()["x"], X)
    with pytest.raises(InputError, match='its inputs are "x", but 2 unnamed'):
        open_model(path, inputs=(X, X))
    with pytest.raises(InputError, match="leave out --device"):
        open_model(path, device="cuda")


def test_a_graph_without_weights_gets_one_line(tmp_path):
    streamplan.save(toy_graph("ab"), tmp_path / "graph.json")
    for model in (tmp_path / "graph.json", "zoo:resnet", toy_graph("ab")):
        with pytest.raises(InputError, match="cannot be run; give an ONNX model"):
            open_model(model)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (saved(np.savez, x=np.array([{}], object)), "pickled objects"),
        (saved(np.save, X), "one array with no name"),
        (saved(np.savez, x=X)[:-40], "truncated or damaged"),
        (saved(zipped), "not one of NumPy arrays"),
        (b"1,2,3\n", r"no \.npz archive"),
    ],
    ids=["objects", "npy", "truncated", "zip", "text"],
)
def test_a_bad_file_of_inputs_names_its_fault(tmp_path, data, words):
    (path := tmp_path / "inputs.npz").write_bytes(data)
    with pytest.raises(InputError, match=words):
        read_inputs(path)
