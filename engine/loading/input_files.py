"""Lists the files behind a command's arguments, so that no output replaces one of them."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from streamplan.catalog.presets import is_preset
from streamplan.formats.content import read_bytes, read_head
from streamplan.models.errors import InputError
from streamplan.models.plan import Plan
from streamplan.profiles.device.files import profile_files
from streamplan.profiles.execution.finding import execution_traces, is_recording, traces_beside


def input_files(*arguments: object, hardware: object = None) -> Iterator[Path]:
    """Yield each path among the arguments, with a folder's profiles, a model's weights and a plan's profiles.

    Lists are opened, and whatever stands for no file is skipped. A fault in a file is left for its reader to report.
    """
    for argument in arguments:
        if isinstance(argument, list | tuple):
            yield from input_files(*argument)
        elif isinstance(argument, Plan) and argument.read_with:
            yield from input_files(argument.read_with.profiles)
        elif isinstance(argument, str | os.PathLike):
            with contextlib.suppress(InputError, OSError):
                yield from _behind(Path(argument))
    if hardware is not None and not (isinstance(hardware, str) and is_preset(hardware)):
        yield from input_files(hardware)


def config_in(source: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """Return the `config.json` of a model's folder. Any other source, such as a folder of traces, stands for itself."""
    config = Path(source, "config.json")
    return config if os.path.isfile(config) and not is_recording(Path(source)) else source


def _behind(path: Path) -> Iterator[Path]:
    if path.is_dir():
        yield from filter(Path.is_file, [path / "config.json"])
        yield from execution_traces(path)
        yield from profile_files(path)
    elif path.is_file():  # A pipe can be read only once.
        yield path
        yield from traces_beside(path)
        is_onnx = read_head(path).startswith(b"\x08")
        if is_onnx and b"location" in (data := read_bytes(path)):
            from streamplan.importers.onnx_model.external import weight_paths
            from streamplan.importers.onnx_model.model import parse

            yield from weight_paths(parse(data), path.parent)
