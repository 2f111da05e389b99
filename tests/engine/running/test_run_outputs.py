import json

import ml_dtypes
import numpy as np
import pytest
from toy_model import ToyModel, toy_graph

from streamplan.running.outputs import compare_outputs
from streamplan.running.report import agreement_to_json

NAN, INF = np.nan, np.inf


def compare(got, expected):
    return compare_outputs(ToyModel(toy_graph()), {"ok": 1, "y": got}, {"ok": 1, "y": expected})


def floats(*values, dtype=np.float32):
    return np.array(values, dtype)


@pytest.mark.parametrize(
    "value", [floats(1, NAN, -INF), floats(), np.array(["a", "b"], object), [floats(1), {"k": 2.0}], None, np.int64(3)]
)
def test_equal_outputs_of_any_kind_are_identical(value):
    found = compare(value, value)
    assert (bool(found), found.identical, found.output) == (True, True, None)


def test_rounding_is_within_tolerance_but_not_identical():
    found = compare(floats(1.0002, 1e-6, 1, NAN), floats(1, 0, 1, NAN))
    assert (bool(found), found.identical, found.output) == (True, False, "y")
    assert found.largest_error == pytest.approx(1e-4, rel=0.01)


@pytest.mark.parametrize(
    ("dtype", "agrees"), [(ml_dtypes.bfloat16, True), (np.float16, True), (np.float32, False), (np.complex64, False)]
)
def test_the_tolerance_depends_on_the_type(dtype, agrees):
    assert bool(compare(floats(1.01, dtype=dtype), floats(1, dtype=dtype))) == agrees


@pytest.mark.parametrize(
    ("got", "expected", "words"),
    [
        (floats(1, NAN), floats(1, 2), "at [1] it is nan, not 2.0"),
        (floats(1, 2), floats(1, NAN), "not nan"),
        (floats(INF), floats(-INF), "inf, not -inf"),
        (floats(1, -3e38), floats(2, -3e38), "at [0] it is 1.0, not 2.0"),
        (floats(2e-20), floats(1e-20), "1 of 1"),
        (floats(1, 1), floats(1), "its shape is [2], not [1]"),
        (floats(1, dtype=np.float64), floats(1), "its type is float64"),
        (np.array([[0, 10**17 + 1]]), np.array([[0, 10**17]]), "at [0, 1]"),
        (np.array(["a\n"], object), np.array(["b"]), r'"a\n", not "b"'),
        ([floats(1)], [floats(1), floats(1)], "sequence of 2"),
        ([floats(1), floats(2)], [floats(1), floats(1)], "2.0, not 1.0"),
        ([floats(1)], floats([1]), "not one tensor"),
        ({"a": 1.0}, {"b": 1.0}, "other keys"),
    ],
)
def test_a_mismatch_names_the_output_and_how_it_differs(got, expected, words):
    found = compare(got, expected)
    assert (bool(found), found.output) == (False, "y")
    assert words in found.mismatch
    json.dumps(agreement_to_json(found), allow_nan=False)


def test_a_missing_output_is_a_mismatch():
    assert compare_outputs(ToyModel(toy_graph()), {}, {"y": 1}).mismatch == "it is missing"
