"""Writes a tuning's winner, corrected graph and times into its output folder."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from streamplan.api.save import save
from streamplan.formats.json_text import dump_json
from streamplan.loading.sources import FilePath
from streamplan.models.errors import InputError
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.running.scratch import scratch_folder
from streamplan.system.folders import OutputFolder
from streamplan.system.outputs import Outputs
from streamplan.tuning.results import Tuning
from streamplan.tuning.text import to_json

_PLAN, _GRAPH, _TIMES = "plan.json", "graph.json", "tuning.json"


def claim_folder(
    output: FilePath | None, patterns: Iterable[str], inputs: Iterable[Path], force: bool
) -> OutputFolder | None:
    """Check the folder before the measuring, which may take hours. `patterns` match the files of the winner."""
    if output is None:
        return None
    if not os.fspath(output) or "\0" in os.fspath(output):
        raise InputError("the output is no path; name a folder")
    folder = OutputFolder(Path(output), Outputs(inputs), force=force)
    folder.claim((_PLAN, _GRAPH, _TIMES))
    present = sorted(Path(output).iterdir()) if Path(output).is_dir() else []
    folder.claim(path.name for pattern in patterns for path in present if path.match(pattern))
    return folder


def write_tuning(tuning: Tuning, keep: Callable[[Graph, Plan, Path], object], output: OutputFolder) -> None:
    """Write all the files. Those of an export that is a folder go beside the rest, with no sub-folder."""
    with scratch_folder() as name:
        keep(tuning.graph, tuning.plan, folder := Path(name))
        save(tuning.plan, folder / _PLAN)
        save(tuning.graph, folder / _GRAPH)
        made = (Path(top, file) for top, _, files in os.walk(folder) for file in files if not file.startswith("."))
        contents = {path.name: path.read_bytes() for path in made}
    output.write(contents | {_TIMES: dump_json(to_json(tuning))})
