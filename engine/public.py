"""The public API, which `import streamplan` offers. It is a promise."""

from streamplan.analysis.drift import Drift
from streamplan.analysis.explanation import Explanation
from streamplan.analysis.explanation.finding import Finding
from streamplan.analysis.inspection import Inspection
from streamplan.api.check import check
from streamplan.api.compare import compare
from streamplan.api.drawn import drawn
from streamplan.api.explain import explain
from streamplan.api.export import Export, export
from streamplan.api.inspect import inspect
from streamplan.api.rebalance import rebalance
from streamplan.api.report import report
from streamplan.api.save import save
from streamplan.api.solve import solve
from streamplan.batching.results import Batch, BatchProgress, BatchRow
from streamplan.batching.run import batch
from streamplan.catalog.presets import preset_names
from streamplan.catalog.zoo import zoo_names
from streamplan.driver.comparison import Comparison, MethodRow
from streamplan.driver.errors import Interrupted, NoPlanError
from streamplan.driver.methods import register_method
from streamplan.driver.rebalancing.rebalance import Move, Rebalancing
from streamplan.driver.solve import Progress
from streamplan.importers.networkx_graphs import from_networkx, to_networkx
from streamplan.loading.pytorch import from_torch
from streamplan.loading.sources import load_graph, load_hardware, load_plan
from streamplan.models.checker import Verdict
from streamplan.models.costs import Roofline, Work
from streamplan.models.errors import InputError, InvalidPlanError, StreamplanError, StreamplanWarning
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Device, Hardware, Link
from streamplan.models.op import Mode, Op
from streamplan.models.pipeline import Buffer, Flow, Pipeline, Stage
from streamplan.models.plan import Event, Plan, Stream, Transfer
from streamplan.models.request import Request
from streamplan.models.result import DeviceUse, Fusion, Merge, Replicas, Result, Spread, SweepRow
from streamplan.models.simulator import Timeline
from streamplan.pipelines.answer import PipelineAnswer
from streamplan.pipelines.micro_batches import micro_batches
from streamplan.pipelines.registry import pipeline
from streamplan.running.backend import RunError
from streamplan.running.outputs import Agreement
from streamplan.running.result import Run
from streamplan.running.run import run
from streamplan.running.timing import Timing
from streamplan.solvers.shared.faults import SolverCrashWarning, SolverWarning
from streamplan.tuning.results import Trial, Tuning
from streamplan.tuning.tune import tune

__all__ = [
    "Agreement",
    "Batch",
    "BatchProgress",
    "BatchRow",
    "Buffer",
    "Comparison",
    "Device",
    "DeviceUse",
    "Drift",
    "Edge",
    "Event",
    "Explanation",
    "Export",
    "Finding",
    "Flow",
    "Fusion",
    "Graph",
    "Hardware",
    "InputError",
    "Inspection",
    "Interrupted",
    "InvalidPlanError",
    "Link",
    "Merge",
    "MethodRow",
    "Mode",
    "Move",
    "NoPlanError",
    "Op",
    "Pipeline",
    "PipelineAnswer",
    "Plan",
    "Progress",
    "Rebalancing",
    "Replicas",
    "Request",
    "Result",
    "Roofline",
    "Run",
    "RunError",
    "SolverCrashWarning",
    "SolverWarning",
    "Spread",
    "Stage",
    "Stream",
    "StreamplanError",
    "StreamplanWarning",
    "SweepRow",
    "Timeline",
    "Timing",
    "Transfer",
    "Trial",
    "Tuning",
    "Verdict",
    "Work",
    "batch",
    "check",
    "compare",
    "drawn",
    "explain",
    "export",
    "from_networkx",
    "from_torch",
    "inspect",
    "load_graph",
    "load_hardware",
    "load_plan",
    "micro_batches",
    "pipeline",
    "preset_names",
    "rebalance",
    "register_method",
    "report",
    "run",
    "save",
    "solve",
    "to_networkx",
    "tune",
    "zoo_names",
]
