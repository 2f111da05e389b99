"""`export`, which writes a plan as the files that a runtime takes."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

from streamplan.api.check import require_runnable
from streamplan.exporters.registry import exporter, require_exporter
from streamplan.exporters.request import ExportRequest, Simplified
from streamplan.exporters.target_support import require_known_edges, require_obeyed, require_original
from streamplan.formats.json_text import dump_json
from streamplan.formats.plan_json import plan_to_json
from streamplan.heuristics.structure.direct_events import with_direct_events
from streamplan.loading.input_files import config_in, input_files
from streamplan.loading.recall import as_plan, load_planned
from streamplan.loading.sources import FilePath
from streamplan.models.checker import Verdict
from streamplan.models.core_limits import with_exact_limits
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.targets import TARGETS
from streamplan.models.values import count
from streamplan.system.folders import OutputFolder
from streamplan.system.outputs import Outputs

MAX_CHANGES = 50


@dataclass(frozen=True, slots=True)
class Export:
    """The files that `export` wrote, and the figures of their plan."""

    target: str
    files: tuple[Path, ...]
    verdict: Verdict
    """The plan's simulated figures. For a recipe, those of the plan that its changes make."""


def export(
    graph: Graph | FilePath,
    plan: Plan | FilePath,
    target: str,
    output: FilePath,
    *,
    hardware: Hardware | FilePath | None = None,
    force: bool = False,
    source: FilePath | None = None,
    max_changes: int | None = None,
    plan_output: FilePath | None = None,
) -> Export:
    """Write a plan in the form that `target` takes: one file, or a folder of files.

    Raises `InvalidPlanError` for an invalid plan, and `InputError` for one that the target would change. `force` takes
    a GE dump of any stage, and replaces edited files in a folder. `source` is the model behind a loaded `Graph`.
    A recipe has at most `max_changes` changes, and `plan_output` gets the plan that they make.
    """
    require_exporter(target)
    loaded = as_plan(plan)
    outputs = Outputs(input_files(graph, source, plan, loaded, hardware=hardware))
    return export_plan(outputs, graph, loaded, target, output, hardware, force, source, max_changes, plan_output)


def export_plan(
    outputs: Outputs,
    graph: Graph | FilePath,
    plan: Plan,
    target: str,
    output: FilePath,
    hardware: Hardware | FilePath | None,
    force: bool,
    source: FilePath | None,
    max_changes: int | None = None,
    plan_output: FilePath | None = None,
) -> Export:
    """Export through `outputs`, which knows the caller's inputs. Only the exporter knows if it makes a folder."""
    if not os.fspath(output) or "\0" in os.fspath(output):
        raise InputError("the output is no path; name a file or a folder")
    outputs.require_no_input(output)
    if target == "recipe":
        outputs.name(output, plan_output)
    elif max_changes is not None or plan_output is not None:
        raise InputError(f"--max-changes and --plan-output are for --to recipe; leave them out with --to {target}")
    if max_changes is not None:
        max_changes = count(max_changes, "--max-changes", 1, MAX_CHANGES)
    source = graph if source is None and not isinstance(graph, Graph) else source
    model = Path(source) if source is not None and os.path.isfile(source := config_in(source)) else None
    loaded, hardware = load_planned(plan.graph or graph, plan, hardware)
    plan, verdict = _checked_for(target, loaded, hardware, plan)
    if verdict.queued_ns and plan.request and plan.request.capacity != "queue":
        message = f"the plan was solved for --capacity {plan.request.capacity}, but here its ops queue for cores"
        warnings.warn(message, StreamplanWarning, stacklevel=2)
    exported = exporter(target)(ExportRequest(loaded, hardware, plan, verdict, Path(output), model, force, max_changes))
    if isinstance(exported, Simplified):
        files = {output: exported.data}
        if plan_output is not None:
            files[plan_output] = dump_json(plan_to_json(exported.plan, os.fspath(plan_output)))
        outputs.write(files)
        return Export(target, tuple(map(Path, files)), exported.verdict)
    if isinstance(exported, bytes):
        outputs.name(output)
        outputs.write({output: exported})
        return Export(target, (Path(output),), verdict)
    OutputFolder(Path(output), outputs, force=force).write(exported)
    return Export(target, tuple(Path(output, name) for name in exported), verdict)


def _checked_for(target: str, graph: Graph, hardware: Hardware, plan: Plan) -> tuple[Plan, Verdict]:
    """Return the plan as the target takes it, with its simulated figures. Raise if the target would change it."""
    if target in TARGETS:
        require_known_edges(target, graph)
        require_original(target, graph, plan)
        if TARGETS[target].direct_events:
            plan = with_direct_events(graph, hardware, plan, plan.request.capacity if plan.request else "queue")
    verdict = require_runnable(graph, plan, hardware)
    plan = with_exact_limits(graph, hardware, plan)
    if target in TARGETS:
        require_obeyed(target, graph, hardware, plan)
    return plan, verdict
