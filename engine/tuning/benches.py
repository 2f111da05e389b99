"""Measures plans, either by running them in this process or by handing their exports to a user's command."""

import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from streamplan.api.export import export
from streamplan.api.save import save
from streamplan.exporters import ge_pass
from streamplan.loading.sources import FilePath
from streamplan.models.errors import InputError
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.running.backend import Model, RunError, Runner, Tensors
from streamplan.running.outputs import ExpectedOutputs, describe_mismatch
from streamplan.running.planned import planned
from streamplan.running.timing import Timing, measure
from streamplan.tuning.command import Command
from streamplan.tuning.loop import ShowProgress

if TYPE_CHECKING:
    from streamplan.running.ort.backend import OnnxModel

OWN = "own"
"""The name of the trial that `--baseline` runs."""
_NAMES = {
    "launch-list": "launches.json",
    "torch": "planned.py",
    "torchair": "planned.py",
    "onnx": "model.onnx",
    "ort-streams": "partition.json",
    "vllm": "serve.sh",
    "pipelining": "stages.json",
    "device-map": "device_map.json",
}
"""The file name of each export that is one file. A folder is named `export`."""
OPTIMISED = "optimised.onnx"
PLACEHOLDERS = "export", "plan", "streams", "devices"
"""The placeholders that a measuring command may use."""


class LocalBench:
    """Runs the plans and the framework's baselines in turns, and checks each plan's outputs against the model's."""

    def __init__(self, model: Model, cores: int, warmups: int, repeats: int, optimised: bool = False) -> None:
        self._optimised = optimised
        self._model, self._cores, self._warmups, self._repeats = model, cores, warmups, repeats
        self._expected = ExpectedOutputs(model)
        self.description = f"here on {model.device}, with {warmups} warm-ups and {repeats} repeats of each"

    def measure(self, graph: Graph, plans: Mapping[str, Plan], show: ShowProgress) -> Mapping[str, Timing | str]:
        model, wrong = self._model, {}

        def observe(name: str, outputs: Tensors) -> None:
            if name in plans and not (agreement := self._expected.compare(outputs)):
                wrong[name] = describe_mismatch(agreement)

        def start(plan: Plan) -> AbstractContextManager[Runner]:
            return planned(model, plan)()

        def leave_out(name: str, error: Exception) -> None:
            if name not in plans or name == next(iter(plans)):
                raise error  # Without the baselines there is nothing to compare with.
            wrong[name] = str(error)

        timings = measure(
            {**{name: partial(start, plan) for name, plan in plans.items()}, **model.baselines(self._cores)},
            warmups=self._warmups,
            repeats=self._repeats,
            progress=lambda share: show(share, "measuring"),
            observe=observe,
            on_failure=leave_out,
        )
        return {**timings, **wrong}

    def keep(self, graph: Graph, plan: Plan, folder: Path) -> None:
        """Write what to run. If the model was optimised, the plans are for that graph."""
        if self._optimised:
            cast("OnnxModel", self._model).save(folder / OPTIMISED)


@dataclass(frozen=True, slots=True)
class CommandBench:
    """Exports each plan, and has a command measure it."""

    command: Command
    baseline: Command | None
    target: str
    source: FilePath | None
    force: bool

    @property
    def description(self) -> str:
        return f"by {Path(self.command.words[0]).name}, on each plan's {self.target} export"

    def patterns(self, devices: int) -> tuple[str, ...]:
        """Return globs for the files that `keep` may write for a plan on up to so many devices."""
        if self.target == "onnx" and devices > 1:
            return _NAMES[self.target], "stage-*.onnx", "stage-*.onnx.data", "manifest.json"
        return (*ge_pass.FIXED, ge_pass.DATA) if self.target == "ge-pass" else (_NAMES[self.target],)

    def measure(self, graph: Graph, plans: Mapping[str, Plan], show: ShowProgress) -> Mapping[str, Timing | str]:
        outcomes: dict[str, Timing | str] = {}
        for at, (name, plan) in enumerate(plans.items()):
            show(at / len(plans), f"measuring {name}")
            with tempfile.TemporaryDirectory(prefix="streamplan-", ignore_cleanup_errors=True) as folder:
                try:
                    outcomes[name] = _outcome(self.command, self._placeholders(graph, plan, Path(folder)))
                except InputError as error:
                    if not at:
                        raise
                    outcomes[name] = f"it cannot be exported: {error}"
            if not at and isinstance(outcomes[name], str):
                return outcomes  # It fails on the plainest plan, so the fault is the command's.
        if self.baseline:
            if isinstance(own := _outcome(self.baseline, {}), str):
                raise RunError(f"--baseline could not be measured: {own}")
            outcomes[OWN] = own
        return outcomes

    def keep(self, graph: Graph, plan: Plan, folder: Path) -> Path:
        """Export the plan into the folder. Costs that were corrected since it was solved change none of its steps."""
        plan = replace(plan, hardware=graph.hardware, graph_digest=None, request=None)
        is_staged = self.target == "onnx" and len({stream.device for stream in plan.streams}) > 1
        output = folder / ("export" if is_staged else _NAMES.get(self.target, "export"))
        export(graph, plan, self.target, output, force=self.force, source=self.source)
        return output

    def _placeholders(self, graph: Graph, plan: Plan, folder: Path) -> dict[str, str]:
        assert plan.result is not None
        save(plan, folder / "plan.json")
        values = self.keep(graph, plan, folder), folder / "plan.json", plan.result.streams, plan.result.devices
        return dict(zip(PLACEHOLDERS, map(str, values), strict=True))


def _outcome(command: Command, placeholders: Mapping[str, str]) -> Timing | str:
    try:
        return Timing(tuple(command.samples_ns(placeholders)))
    except RunError as error:
        return str(error)
