"""Loads a `.pt2` file with its weights, without running any code that it holds.

`torch.export.load` unpickles objects, evaluates sizes and guards as Python, and loads compiled libraries. It has no
switch against that, so PyTorch is given a copy of the archive that holds nothing of the kind.
"""

import contextlib
import io
import json
import pickle
import re
import zipfile
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.pt2_archive._package import load_pt2
from torch.utils import _pytree as pytree

from streamplan.importers.pytorch.exported import Arguments
from streamplan.importers.pytorch.library import cause
from streamplan.models.errors import InputError, quote

_KEPT = re.compile(r"archive_\w+|byteorder|\.data/\w+|data/(weights|constants)/(weight|tensor)_\d+")
_GRAPH = re.compile(r"models/[^/]+\.json")
_CONFIG = re.compile(r"data/(weights|constants)/[^/]+_config\.json")
_EXAMPLES = re.compile(r"data/sample_inputs/[^/]+\.pt")
_TARGET = re.compile(
    r"torch\.ops(\.\w+){2,3}|_operator\.(?!call|\w*getter|methodcaller)[a-z]\w*|(math\.|torch\._?sym_)\w+"
)
_SIZE = re.compile(
    r"([A-Z]\w*\(|'[a-z]+-?[\d.]+'|'[\d.e+-]+'|[a-z]+=|True|False|true|false|oo|[a-z]+\d+|[\d\s(),*+/-])*+"
)
_INSTEAD = "load it yourself if you trust it, and pass the program to streamplan's Python API"


def load(data: bytes) -> tuple[ExportedProgram, bytes | None]:
    """Return the program on the CPU, which takes and returns flat tuples, and its saved example inputs."""
    plain, examples = io.BytesIO(), None
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive, zipfile.ZipFile(plain, "w") as copy:
            if not any(_GRAPH.fullmatch(name.partition("/")[2]) for name in archive.namelist()):
                raise InputError("an older PyTorch saved it; load it and save it again with torch.export.save")
            for name in archive.namelist():
                if _KEPT.fullmatch(inner := name.partition("/")[2]):
                    copy.writestr(name, archive.read(name))
                elif _GRAPH.fullmatch(inner) or _CONFIG.fullmatch(inner):
                    copy.writestr(name, json.dumps(json.loads(archive.read(name), object_hook=_plain)))
                elif _EXAMPLES.fullmatch(inner):
                    examples = examples or archive.read(name)
                    copy.writestr(name, b"")
        plain.seek(0)
        programs = load_pt2(plain).exported_programs
        return programs[min(programs)], examples
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 (the loader asserts, and passes on whatever its parts raise)
        raise InputError(f"PyTorch cannot load it ({cause(error)}); export it again with this version") from None


def example_inputs(saved: bytes | None) -> Arguments:
    """Read the example inputs that were saved with a program. Raises `InputError` unless they are plain data."""
    if not saved:
        raise InputError("it holds no example inputs; give the inputs, or save a program that has them")
    with contextlib.suppress(pickle.UnpicklingError, RuntimeError, EOFError):
        match torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True):
            case ([*arguments], dict(keywords)):
                return tuple(arguments), keywords
    raise InputError(f"its example inputs are not plain tensors; give the inputs, or {_INSTEAD}")


def _plain(item: dict[str, Any]) -> dict[str, Any]:
    """Strip one object of the archive's JSON of what would be unpickled, evaluated or imported, or refuse it."""
    if "path_name" in item and (item.get("use_pickle") or not re.fullmatch(r"(weight|tensor)_\d+", item["path_name"])):
        raise InputError(f"its part {quote(item['path_name'])} is a pickle, which can run any code; {_INSTEAD}")
    if "expr_str" in item and not _SIZE.fullmatch(item["expr_str"]):
        raise InputError(f"its size {quote(item['expr_str'])} is not arithmetic; {_INSTEAD}")
    if isinstance(item.get("target"), str):
        _require_operator(item["target"])
    if item.keys() == {"type", "index"}:
        if item["type"] == "meta":
            raise InputError("it was exported on the meta device, so it has no weights to run; export it with them")
        return {"type": "cpu", "index": None}
    if "guards_code" in item:
        item["guards_code"] = []
    if "module_call_graph" in item and "graph" in item:
        # The nesting of inputs and outputs names classes, which may be of a library that is not installed here.
        signature = item["signature"]
        taken = sum(bool(spec.keys() & {"user_input", "constant_input"}) for spec in signature["input_specs"])
        given = sum("user_output" in spec for spec in signature["output_specs"])
        flat: dict[str, object] = {"in_spec": ((0,) * taken, {}), "out_spec": (0,) * given}
        specs = {name: pytree.treespec_dumps(pytree.tree_structure(value)) for name, value in flat.items()}
        item["module_call_graph"] = [{"fqn": "", "signature": {"inputs": [], "outputs": [], **specs}}]
    return item


def _require_operator(target: str) -> None:
    if not _TARGET.fullmatch(target):
        raise InputError(f"it calls {quote(target)}, which is no operator; {_INSTEAD}")
    if target.startswith("torch.ops."):
        found: object = torch.ops
        for part in target.split(".")[2:]:
            if (found := getattr(found, part, None)) is None:
                advice = "import the library that defines it, and use streamplan's Python API"
                raise InputError(f"it calls {quote(target)}, which this PyTorch does not have; {advice}")
