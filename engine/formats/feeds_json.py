"""Reads a pipeline file of the kind `feeds`."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Required

from pydantic import with_config
from typing_extensions import TypedDict

from streamplan.formats.documents import Format, in_ns, reading, stem
from streamplan.formats.fields import CLOSED, Items, Microseconds, Natural, Positive, Whole
from streamplan.formats.graph_json import named_hardware
from streamplan.formats.pipeline_json import Heading, require_dims
from streamplan.models.feeds import FeedClass, Feeds, FeedStage, Stress
from streamplan.models.hardware import Hardware
from streamplan.models.pipeline import FREE_EVENTS
from streamplan.models.values import to_ns


@with_config(CLOSED)
class FeedStageJson(TypedDict, total=False):
    """One step of every frame. A submission takes `submit_us`, and `frame_us` for each frame of its batch."""

    name: Required[str]
    frame_us: Required[Microseconds]
    submit_us: Microseconds
    demand: dict[str, Whole]
    max_batch: Natural
    merge: bool
    after: list[str]
    jitter: float


@with_config(CLOSED)
class FeedClassJson(TypedDict, total=False):
    """Feeds that are alike."""

    name: Required[str]
    count: Required[Natural]
    fps: Required[Positive]
    deadline_us: Required[Microseconds]
    priority: Whole
    quota: dict[str, Natural]
    video: str


@with_config(CLOSED)
class StressJson(TypedDict, total=False):
    """How the result is shaken."""

    jitter: float
    arrival_jitter_us: Microseconds
    overload: Positive
    ageing_us: Microseconds
    queue: Natural
    frames: Natural


@with_config(CLOSED)
class FeedsJson(Heading, total=False):
    """Video feeds, whose frames pass through one graph of stages."""

    kind: Required[Literal["feeds"]]
    stages: Required[Items[FeedStageJson]]
    feeds: Required[Items[FeedClassJson]]
    arrivals: Literal["in_step", "staggered"]
    reserved: dict[str, Whole]
    cards: Natural | None
    batch: Natural | None
    stress: StressJson
    handoff_us: Microseconds


FEEDS = Format("pipeline", FeedsJson)


def feeds_from_json(
    document: Any, where: str, dims: Mapping[str, int], hardware: Hardware | None, preset: Callable[[str], Hardware]
) -> Feeds:
    """Validate a document and build its feeds. `hardware` overrides the file's."""
    with reading(where):
        checked = FEEDS.validate(document)
        require_dims(dims, ("feeds", "batch", "cards"))
        return Feeds(
            tuple(FeedStage(**in_ns(stage)) for stage in checked["stages"]),
            tuple(FeedClass(**in_ns(one)) for one in checked["feeds"]),
            hardware or named_hardware(checked.get("hardware"), preset) or FREE_EVENTS,
            checked.get("arrivals", "in_step"),
            checked.get("reserved", {}),
            dims.get("feeds"),
            dims.get("cards", checked.get("cards")),
            dims.get("batch", checked.get("batch")),
            Stress(**in_ns(checked.get("stress", {}))),
            checked.get("name", stem(where)),
            to_ns(checked["handoff_us"]) if "handoff_us" in checked else None,
        )
