"""`pipeline`, which reads a pipeline file and hands it to the search for its kind."""

import importlib
import os
from collections.abc import Callable, Mapping

from streamplan.formats.content import read_bytes
from streamplan.formats.documents import reading
from streamplan.formats.json_text import parse_json
from streamplan.formats.pipeline_json import STAGES, kind_of
from streamplan.importers.registry import importer_of
from streamplan.loading.sources import FilePath, load_hardware
from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.hardware import Hardware
from streamplan.models.pipeline import Pipeline
from streamplan.models.request import Request
from streamplan.pipelines.answer import PipelineAnswer, Question
from streamplan.pipelines.stages import answer_for

KINDS = {
    "stages": "streamplan.pipelines.stages",
    "kernel": "streamplan.pipelines.kernel.search",
    "experts": "streamplan.pipelines.experts.search",
    "feeds": "streamplan.pipelines.feeds.search",
}
"""Each is a module with `answer(document, where, question)`, imported on use."""


def pipeline(
    source: Pipeline | FilePath,
    hardware: Hardware | FilePath | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    time_limit_s: float | None = None,
    work_limit: int | None = None,
    seed: int = 0,
    progress: Callable[[float, str], None] | None = None,
) -> PipelineAnswer:
    """Plan repeated work: a `Pipeline`, or a pipeline file of any kind. `dims` override the file's sizes."""
    limits = Request(time_limit_s=time_limit_s, work_limit=work_limit, seed=seed)
    chosen = None if hardware is None else load_hardware(hardware)
    question = Question(chosen, dims or {}, limits, progress or (lambda _share, _text: None))
    if isinstance(source, Pipeline):
        if dims:
            raise InputError("dims are for a pipeline file; change the Pipeline itself")
        return answer_for(source, question)
    where, data = os.fspath(source), read_bytes(source)
    document = None if importer_of(data) else parse_json(data, where)
    with reading(where):
        if (kind := kind_of(document)) is None:
            if document is None or (isinstance(document, dict) and "ops" in document):
                raise InputError("this is a graph, not a pipeline; to send micro-batches through it, add its plan")
            STAGES.validate(document)
        if not isinstance(kind, str) or kind not in KINDS:
            advice = suggestion(str(kind), KINDS, f"use one of {listing(list(KINDS))}")
            raise InputError(f"the kind {quote(kind)} is unknown; {advice}")
    answer: PipelineAnswer = importlib.import_module(KINDS[kind]).answer(document, where, question)
    return answer
