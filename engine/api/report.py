"""`report`, which draws a plan or a comparison as a page or a picture."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from streamplan.analysis.difference import playbacks_of
from streamplan.analysis.playback import Playback
from streamplan.api.check import warn_if_for_another_graph
from streamplan.driver.comparison import Comparison
from streamplan.loading.input_files import input_files
from streamplan.loading.recall import as_plan, load_for, load_planned, recalled_reading
from streamplan.loading.sources import FilePath
from streamplan.models.checker import Verdict
from streamplan.models.errors import InputError, StreamplanError, StreamplanWarning
from streamplan.models.fit import require_fit
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.system.outputs import Outputs

if TYPE_CHECKING:
    from streamplan.analysis.explanation import Explanation
    from streamplan.reporting.html.lead import Lead, Span
    from streamplan.reporting.html.reports import BatchPlace

ReportFormat = Literal["html", "svg", "png"]
_FORMATS: dict[str, ReportFormat] = {".html": "html", ".htm": "html", ".svg": "svg", ".png": "png"}


def report(
    graph: Graph | FilePath,
    plan: Plan | FilePath | Comparison,
    output: FilePath,
    *,
    hardware: Hardware | FilePath | None = None,
    measured: FilePath | None = None,
    resolve: bool = True,
) -> Verdict | None:
    """Draw a plan, or all plans of a comparison on one axis. The output's suffix chooses `.html`, `.svg` or `.png`.

    `measured` is a profile of the applied plan, to lay beside the prediction. With `resolve`, the explanation spends
    a few seconds on solving again for other hardware. Returns a plan's simulated figures, and None for a comparison.
    Raises `InvalidPlanError` for an invalid plan.
    """
    return write_report(graph, plan, output, hardware, measured, resolve, files=(graph, plan))


def write_report(
    graph: Graph | FilePath,
    plan: Plan | FilePath | Comparison,
    output: FilePath,
    hardware: Hardware | FilePath | None = None,
    measured: FilePath | None = None,
    resolve: bool = False,
    *,
    files: tuple[object, object],
) -> Verdict | None:
    """Do as `report`. `files` are the paths of the graph and the plan, where there are any, for the next command."""
    kind = report_format(output, measured)
    drawn = plan if isinstance(plan, Comparison) else as_plan(plan)
    outputs = Outputs(input_files(graph, plan, drawn, measured, hardware=hardware))
    outputs.name(output)
    if isinstance(drawn, Comparison):
        if measured is not None:
            raise InputError("a measured profile is of one plan, not of a comparison; give that plan")
        outputs.write({output: _comparison(graph, drawn, hardware, kind)})
        return None
    content, verdict = draw_plan(graph, drawn, kind, hardware, measured, resolve, files=files)
    outputs.write({output: content})
    return verdict


def draw_plan(
    graph: Graph | FilePath,
    plan: Plan,
    kind: ReportFormat,
    hardware: Hardware | FilePath | None = None,
    measured: FilePath | None = None,
    resolve: bool = False,
    *,
    files: tuple[object, object],
    batch: "BatchPlace | None" = None,
) -> tuple[bytes, Verdict]:
    """Return the bytes of a plan's report, and its simulated figures."""
    playback = _playback(graph, plan, hardware)
    if playback.broken_promise:
        warnings.warn(f"the plan breaks its own promise: {playback.broken_promise}", StreamplanWarning, stacklevel=4)
    if kind != "html":
        return _picture({playback.graph.name: playback}, kind), playback.verdict
    from streamplan.analysis.drift import load_drift
    from streamplan.reporting.html.reports import plan_page

    drift = None if measured is None else load_drift(playback, measured)
    names = file_name(files[0], "GRAPH"), file_name(files[1], "PLAN")
    return plan_page(playback, _explained(playback, resolve), drift, names, batch), playback.verdict


def draw_lead(
    lead: "Lead",
    graph: Graph | FilePath | None = None,
    plan: Plan | None = None,
    recorded: "Mapping[int, Span] | None" = None,
) -> bytes:
    """Return the page of a command that has its own verdict and charts, with its plan below them if it has one."""
    from streamplan.reporting.html.reports import lead_page

    if graph is None or plan is None:
        return lead_page(lead)
    playback = _playback(graph, plan, None)
    return lead_page(lead, (playback, _explained(playback, resolve=False)), recorded)


def require_page(output: FilePath | None) -> None:
    if output is not None and _FORMATS.get(Path(output).suffix.lower()) != "html":
        raise InputError(f"{output}: this report is a page; end its name in .html")


def file_name(path: object, otherwise: str) -> str:
    """Name a file on a page, without its folder, since pages are passed on."""
    return Path(path).name if isinstance(path, str | os.PathLike) else otherwise


def _playback(graph: Graph | FilePath, plan: Plan, hardware: Hardware | FilePath | None) -> Playback:
    loaded, hardware = load_planned(plan.graph or graph, plan, hardware)
    require_fit(loaded, hardware)
    warn_if_for_another_graph(loaded, plan)
    return Playback(loaded, hardware, plan)


def report_format(output: FilePath, measured: FilePath | None = None) -> ReportFormat:
    """Choose the format by the output's suffix. Commands call this early, to refuse a bad name before any work."""
    if (kind := _FORMATS.get(Path(output).suffix.lower())) is None:
        raise InputError(f"{output}: the suffix names no kind of report; end it in .html, .svg or .png")
    if measured is not None and kind != "html":
        raise InputError(f"{output}: only a page can show a measured run; end it in .html")
    return kind


def _picture(playbacks: dict[str, Playback], kind: Literal["svg", "png"]) -> bytes:
    from streamplan.reporting.pictures import picture

    return picture(playbacks, kind)


def _explained(playback: Playback, resolve: bool) -> "Explanation":
    from streamplan.analysis.explanation import Effort, explain_playback

    return explain_playback(playback, Effort(resolve=resolve))


def _comparison(
    source: Graph | FilePath, comparison: Comparison, hardware: Hardware | FilePath | None, kind: ReportFormat
) -> bytes:
    from streamplan.reporting.html.reports import comparison_page

    rows = sorted(comparison.methods, key=lambda row: row.period_ns or row.makespan_ns or 0)
    hardware = comparison.hardware if hardware is None else hardware
    plans = [row.plan for row in rows if row.plan]
    graph, hardware = load_for(plans, source, recalled_reading(source, plans, {"hardware": hardware}))
    playbacks = playbacks_of(rows, graph, hardware)
    if any(playback.verdict.makespan_ns != comparison[name].makespan_ns for name, playback in playbacks.items()):
        raise InputError("the comparison is of another graph or other hardware; give those that it was made with")
    if kind == "html":
        return comparison_page(graph, comparison, playbacks)
    if not playbacks:
        raise StreamplanError("no method has a plan, so there is nothing to draw; a .html report gives the reasons")
    return _picture(playbacks, kind)
