"""Finds the graphs that a folder, a glob or `zoo:all` stands for."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from streamplan.formats.content import read_bytes
from streamplan.formats.json_text import parse_json
from streamplan.importers.registry import IMPORTERS, WITH_ATTRIBUTES, importer_of
from streamplan.models.errors import InputError, quote

ZOO = "zoo:"
_HEAD_BYTES = 2**16
_OUR_FORMAT = re.compile(rb'\s*\{\s*"format"\s*:\s*"streamplan\.(\w+)/')


def find_graphs(source: str, base: Path, output: Path, skipped: list[str]) -> list[str]:
    """List the graphs in a stable order, and add other files to `skipped`. A file named outright is always a graph."""
    if source == f"{ZOO}all":
        from streamplan.catalog.zoo import zoo_names

        return [f"{ZOO}{name}" for name in zoo_names()]
    if source.startswith(ZOO):
        return [source]
    path = path_from(base, source)
    if os.path.isdir(path):
        matches = [path]
    elif os.path.lexists(path):
        return [path]
    else:
        pattern = os.path.expanduser(source)
        found = (path_from(base, match) for match in sorted(glob.glob(pattern, root_dir=base, recursive=True)))  # noqa: PTH207
        ours = output.resolve()
        apart = not base.resolve().is_relative_to(ours)
        matches = [match for match in found if not (apart and Path(match).resolve().is_relative_to(ours))]
        if not matches:
            raise InputError(f"{path}: there is no such file or folder, and nothing matches it; check the path")
    graphs: list[str] = []
    for file in dict.fromkeys(file for match in matches for file in _files(match, output.resolve())):
        (graphs if _is_graph(file) else skipped).append(file)
    if not graphs:
        raise InputError(f"{path}: there is no graph file or model in it; check the path")
    return graphs


def path_from(base: Path, path: str) -> str:
    """Resolve a path that the user gave relative to the folder `base`."""
    if "\0" in path or path.splitlines() != [path]:
        raise InputError(f"{path!r} is not a path; name a file")
    located = base / os.path.expanduser(path)
    try:
        located.stat()
    except FileNotFoundError:
        pass  # It may be a pattern, and if not, its reader says so.
    except OSError as error:
        raise InputError(f"{quote(path)} cannot be looked up ({error.strerror}); check the path") from None
    return str(located)


def is_model(path: str) -> bool:
    """Whether an importer reads the file, so that it may have open dimensions."""
    try:
        data = read_bytes(path)
    except InputError:
        return False
    return any(recognises(data) for recognises, _ in IMPORTERS)


def has_attributes(path: str) -> bool:
    """Whether the file is a table or a drawing, so that the user may name its durations."""
    try:
        return importer_of(read_bytes(path)) in WITH_ATTRIBUTES
    except InputError:
        return False


def _files(path: str, output: Path) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot list it ({error.strerror}); check its permissions")

    if not Path(path).is_dir():
        yield path
        return
    for folder, folders, names in os.walk(path, onerror=refuse):
        shown = (name for name in folders if not name.startswith("."))
        folders[:] = sorted(name for name in shown if Path(folder, name).resolve() not in (output, output / "plans"))
        yield from (str(Path(folder, name)) for name in sorted(names) if not name.startswith("."))


def _is_graph(path: str) -> bool:
    """Tell a graph by its content. An unreadable file counts if it is named like one, so that it gets a failed row."""
    name = path.lower().removesuffix(".gz")
    is_named_so = name.endswith((".json", ".onnx"))
    try:
        if not Path(path).is_file():  # A pipe would never end.
            return is_named_so and not Path(path).exists()
        with Path(path).open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head.startswith(b"\x1f\x8b"):
            head = read_bytes(path)[:_HEAD_BYTES]
        if name.endswith(".onnx") or any(recognises(head) for recognises, _ in IMPORTERS):
            return True
        if (ours := _OUR_FORMAT.match(head)) and ours[1] == b"graph":
            return True
        if not is_named_so and b"{" not in head[:64]:
            return False
        document = parse_json(read_bytes(path), path)
    except (OSError, InputError):
        return is_named_so
    if not isinstance(document, dict):
        return is_named_so and not (isinstance(document, list) and document and isinstance(document[0], dict))
    if re.match(r"streamplan\.(plan|hardware|batch)/", str(document.get("format"))):
        return False
    is_graph_tag = str(document.get("format")).startswith("streamplan.graph")
    return is_graph_tag or not document or "edges" in document or isinstance(document.get("ops"), list | dict | str)
