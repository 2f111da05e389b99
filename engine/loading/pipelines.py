"""Unrolls a pipeline file that is given where a graph is wanted."""

from collections.abc import Callable, Mapping
from typing import Any

from streamplan.formats.pipeline_json import kind_of, pipeline_from_json
from streamplan.importers.source import WholeSource
from streamplan.models.errors import InputError
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.pipeline import FREE_EVENTS


class PipelineSource(WholeSource):
    def __init__(self, document: Any, where: str, hardware: Hardware | None, preset: Callable[[str], Hardware]) -> None:
        self._document, self._where, self._hardware, self._preset = document, where, hardware, preset

    def build(self, dims: Mapping[str, int]) -> Graph:
        from streamplan.heuristics.periodic.loop import Loop
        from streamplan.heuristics.periodic.unrolling import UnrolledLoop

        if kind_of(self._document) != "stages":
            raise InputError(
                "this pipeline's graph depends on what its sweep chooses; "
                "run `streamplan pipeline` with -o plan.json, and give plan.graph.json here"
            )
        pipeline = pipeline_from_json(self._document, self._where, dims, self._preset)
        return UnrolledLoop(
            Loop(pipeline, self._hardware or pipeline.hardware or FREE_EVENTS), pipeline.iterations
        ).graph
