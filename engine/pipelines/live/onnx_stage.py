"""Makes a stage of an ONNX model, which runs on the CPU with one thread."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from streamplan.models.errors import InputError, quote
from streamplan.system import extras

_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object"}


def onnx_stage(path: Path) -> Callable[[list[object]], list[object]]:
    """Open a model whose first axis is the batch.

    A frame is an array without that axis, or a dict of them by input name, and a result likewise.
    """
    extras.require("onnxruntime", "run", "a stage that is an ONNX model")
    from streamplan.running.ort.sessions import open_session, options, run_once

    if not path.is_file():
        raise InputError(f"there is no model {path}; give an ONNX file, relative to the stages")
    session = open_session(path, path.parent, options(), str(path))
    shapes = {given.name: given.shape for given in session.get_inputs()}
    outputs = [made.name for made in session.get_outputs()]
    types = {given.name: _dtype(given.type, given.name, path) for given in session.get_inputs()}
    fixed = next((shape[0] for shape in shapes.values() if shape and isinstance(shape[0], int)), None)

    def tensor(frame: object, name: str) -> np.ndarray:
        if isinstance(frame, Mapping) and frame.keys() == {"feed", "number"}:  # The built-in source has no picture.
            if not all(isinstance(size, int) for size in shapes[name][1:]):
                raise InputError(f"input {quote(name)} of {path.name} has no fixed size; give it frames with pictures")
            return np.zeros(shapes[name][1:], types[name])
        array = np.asarray(frame[name] if isinstance(frame, Mapping) else frame, types[name])
        return array.squeeze(0) if array.ndim == len(shapes[name]) and array.shape[:1] == (1,) else array

    def stage(frames: list[object]) -> list[object]:
        results: list[object] = []
        for first in range(0, len(frames), size := fixed or len(frames)):
            part = frames[first : first + size]
            padded = part + part[-1:] * (size - len(part))
            made = run_once(session, {name: np.stack([tensor(f, name) for f in padded]) for name in shapes}, outputs)
            if any(np.shape(output)[:1] != (size,) for output in made.values()):
                raise InputError(f"an output of {path.name} lacks the batch as its first axis; call it in a function")
            rows = [{name: made[name][at] for name in made} for at in range(size)]
            results += [row if len(outputs) > 1 else row[outputs[0]] for row in rows[: len(part)]]
        return results

    return stage


def _dtype(kind: str, name: str, path: Path) -> np.dtype:
    element = kind.removeprefix("tensor(").removesuffix(")")
    try:
        return np.dtype(_NUMPY_NAMES.get(element, element))
    except TypeError:
        raise InputError(f"input {quote(name)} of {path.name} is a {kind}; call the model in a function") from None
