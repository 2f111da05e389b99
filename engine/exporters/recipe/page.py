"""Writes a recipe as a Markdown page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from streamplan.exporters.recipe.calls import Calls
from streamplan.exporters.recipe.changes import Change, Edit
from streamplan.exporters.recipe.finding import Recipe
from streamplan.exporters.recipe.names import describe, describe_all, describe_blocks, describe_family, in_words, span
from streamplan.exporters.recipe.outline import Outline
from streamplan.exporters.recipe.search import MIN_WORTH, Stage
from streamplan.exporters.request import ExportRequest
from streamplan.models.targets import ASCEND_POOLS
from streamplan.models.values import show_us
from streamplan.profiles.device.generated import GENERATED

MAX_LISTED_WAITS = 4
MAX_LISTED_LABELS = 8


def page(job: ExportRequest, recipe: Recipe) -> str:
    stages, calls = recipe.stages, _calls(job)
    paragraphs = [f"# Stream recipe for {span(job.graph.name)}"]
    if len(stages) == 1:
        paragraphs += [_no_change(job, stages[0]), _basis(job)]
    else:
        paragraphs += [*_summary(job, recipe), *_ground_rules(job, recipe, calls)]
        for number, (earlier, stage) in enumerate(pairwise(stages), 1):
            paragraphs += _section(number, earlier, stage, recipe.outline, calls)
        paragraphs += ["## Before you rely on it", "\n".join(f"- {line}" for line in _cautions(job, stages[-1], calls))]
    return "\n\n".join(paragraphs) + "\n"


def _calls(job: ExportRequest) -> Calls:
    if ASCEND_POOLS.isdisjoint(job.hardware.resources):
        return Calls("cuda")
    return Calls("npu" if job.plan.request and job.plan.request.target == "torch" else "torchair")


def _no_change(job: ExportRequest, start: Stage) -> str:
    advice = "Keep one stream." if start.verdict.streams == 1 else "Keep the streams that the model has."
    times = f"The model takes {show_us(start.time_ns)} as it is, and {show_us(job.verdict.makespan_ns)} under the plan"
    if job.verdict.makespan_ns >= start.time_ns:
        return f"**{advice}** {times}, both simulated. The plan gains nothing."
    return (
        f"**{advice}** {times}, both simulated. No single change to the source was found that saves {MIN_WORTH:.1%}. "
        "The `torchair` and `torch` exports apply a whole plan to a PyTorch model."
    )


def _summary(job: ExportRequest, recipe: Recipe) -> Iterator[str]:
    start, end, changes = recipe.stages[0], recipe.stages[-1], len(recipe.stages) - 1
    saved_ns, possible_ns = start.time_ns - end.time_ns, start.time_ns - job.verdict.makespan_ns
    rest = "."
    if saved_ns < possible_ns:
        more = "a higher `--max-changes` may get more, and " if changes == recipe.max_changes else ""
        rest = (
            f". The recipe gets {min(saved_ns / possible_ns, 0.99):.0%} of that gain; {more}"
            "the `torchair` and `torch` exports apply a whole plan to a PyTorch model."
        )
    yield (
        f"**{changes} {'change takes' if changes == 1 else 'changes take'} the model from {show_us(start.time_ns)} to "
        f"{show_us(end.time_ns)}, simulated**: {saved_ns / start.time_ns:.1%} less, on {_count(end.verdict.streams)}. "
        f"The plan that it was made from takes {show_us(job.verdict.makespan_ns)}{rest}"
    )
    rows = ["| | change | saves, simulated | time after it |", "| --- | --- | --- | --- |"]
    rows.append(f"| | the model as it is | | {show_us(start.time_ns)} |")
    for number, (earlier, stage) in enumerate(pairwise(recipe.stages), 1):
        worth = show_us(earlier.time_ns - stage.time_ns)
        rows.append(f"| {number} | {_title(stage.changes[-1], recipe.outline)} | {worth} | {show_us(stage.time_ns)} |")
    yield "\n".join(rows)
    if changes > 1:
        worths = [earlier.time_ns - stage.time_ns for earlier, stage in pairwise(recipe.stages)]
        builds = (
            "" if worths == sorted(worths, reverse=True) else " One that saves more than an earlier one builds on it."
        )
        yield f"Each saving is on top of those above it, so go in this order and stop where you like.{builds}"


def _count(streams: int) -> str:
    return "one stream" if streams == 1 else f"{streams} streams"


def _ground_rules(job: ExportRequest, recipe: Recipe, calls: Calls) -> Iterator[str]:
    yield "## Once for the model"
    rule = "What no change names stays on stream 0, the main one, and every stream keeps the order of the source."
    if any(change.edits[0].kind == "deal" for change in recipe.stages[-1].changes[:-1]):
        rule += " A later change may move what a deal leaves on stream 0."
    stream = recipe.stages[0].source.stream
    labels = {op.stream: stream[at] for at, place in enumerate(job.graph.order) for op in [job.graph.ops[place]]}
    labels.pop(None, None)
    if labels:
        listed = [f"{span(str(label))} is stream {number}" for label, number in labels.items()]
        rest = ["so on, in the order of the source"] * (len(listed) > MAX_LISTED_LABELS)
        rule += f" Labelled ops keep their streams: {in_words(listed[:MAX_LISTED_LABELS] + rest)}."
    yield rule
    yield _fenced(calls.setup(max(recipe.stages[-1].source.stream) + 1))
    waits = "Where data crosses streams, its first reader on a stream waits for its writer."
    if lines := calls.data_wait():
        yield f"{waits} So does an op that overwrites what another stream reads. Give each wait its own event:"
        yield _fenced(lines)
        if recipe.stages[-1].source.limited:
            yield "A core limit holds only for the stream that is current, so write it inside each stream's `with`."
    else:
        yield f"{waits} GE adds these waits, so you do not write them."


def _section(number: int, earlier: Stage, stage: Stage, outline: Outline, calls: Calls) -> Iterator[str]:
    change = stage.changes[-1].by_name(outline.root)
    yield f"## Change {number}: saves {show_us(earlier.time_ns - stage.time_ns)}, simulated"
    if change.home.blocks:
        repeats = outline.repeats(change.home)
        left_out = list(set(repeats).difference(change.blocks))
        where = describe_blocks(change.blocks)
        if left_out and len(left_out) < len(change.blocks):
            where = f"{describe_blocks(repeats)}, except {describe_blocks(left_out)}"
        yield f"In {describe(change.home, change.home)}, for {where}:"
    yield "\n".join(f"- {_instruction(edit, change)}" for edit in change.edits)
    yield _fenced(calls.code(change))
    if waits := _data_waits(stage, outline):
        yield waits


def _title(change: Change, outline: Outline) -> str:
    change = change.by_name(outline.root)
    edit = change.edits[0]
    first = describe(edit.parts[0], change.home)
    named = f"{first} and {len(edit.parts) - 1} more" if len(edit.parts) > 1 else first
    title = {
        "move": f"{named} on stream {edit.stream}",
        "deal": f"{describe_family(edit.parts, change.home)} on {edit.stream} streams",
        "limit": f"a core limit on {named}",
        "wait": f"a wait before {first}",
        "hoist": f"{first} earlier",
    }[edit.kind]
    limits = ", with core limits" if len(change.edits) > 1 else ""
    repeats = len(outline.repeats(change.home))
    return f"{title}{limits}" + (
        f", in {len(change.blocks)} of {repeats} blocks" if len(change.blocks) < repeats else ""
    )


def _instruction(edit: Edit, change: Change) -> str:
    parts, home = edit.parts, change.home
    if edit.kind == "deal":
        return f"Deal {describe_family(parts, home)} over {edit.stream} streams: n runs on stream n % {edit.stream}."
    if edit.kind == "move":
        return f"Run {describe_all(parts, home)} on stream {edit.stream}."
    if edit.kind == "limit":
        return f"Limit {describe_all(parts, home)} to {edit.cores[0]} cube and {edit.cores[1]} vector cores."
    first, second = (describe(part, home) for part in parts)
    if edit.kind == "wait":
        return f"Make {first} wait for {second}, though it needs no data of it."
    return f"Write {first} just before {second}."


def _data_waits(stage: Stage, outline: Outline) -> str:
    """The events at the ops that the last change moves, in one of its blocks."""
    change, source = stage.changes[-1], stage.source
    block = change.blocks[len(change.blocks) > 2]  # The first block often has other neighbours than the rest.
    moved = {op for edit in change.edits_in(block) or () for op in edit.moved()}
    events = [pair for pair in source.schedule().events if not moved.isdisjoint(pair)]
    if not events:
        return ""
    shown = events if len(events) <= MAX_LISTED_WAITS else [*events[: MAX_LISTED_WAITS - 1], events[-1]]
    lines = [
        f"- {describe_all(outline.cover([wait]))} waits for {describe_all(outline.cover([record]))}"
        for record, wait in shown
    ]
    if len(shown) < len(events):
        lines.insert(-1, f"- {len(events) - len(shown)} more by the same rule")
    example = f", for example at {describe_blocks([block])}" if len(change.blocks) > 1 else ""
    return "\n".join([f"The waits that this brings{example}:", "", *lines])


def _basis(job: ExportRequest) -> str:
    shares = Counter[str]()
    for op in job.graph.ops:
        shares[op.timing] += op.duration_ns
    kinds = [timing for timing, duration_ns in shares.most_common() if duration_ns] or ["given"]
    return f"The simulation is for {span(job.hardware.name)}, with {in_words(kinds)} durations of the ops."


def _cautions(job: ExportRequest, end: Stage, calls: Calls) -> Iterator[str]:
    yield f"{_basis(job)} Measure each change on your device, against the same model on one stream."
    if end.verdict.queued_ns:
        yield f"The times include queueing for cores: {show_us(end.verdict.queued_ns)}, summed over all ops."
    if end.source.limited:
        ops = [(job.graph.ops[job.graph.index[name]], limit) for name, limit in end.plan.core_limits.items()]
        is_guess = any(mode.estimated and mode.demand == limit for op, limit in ops for mode in op.modes)
        guess = " The durations under these limits are estimated." if is_guess else ""
        yield f"The vendor promises core limits for Ascend C kernels, and not for TBE or ATB kernels.{guess}"
    if calls.runtime == "torchair":
        yield "GE does not fuse ops across streams or limits. For `torch.npu` calls, solve with `--for torch`."
        if job.graph.ge_stage or any(op.origin == GENERATED for op in job.graph.ops):
            yield "These calls need a PyTorch source. With ATC, solve `--for ge-option` or `--for ge-pass`."
    else:
        yield "The times are those of a captured graph. In eager mode, Python's launches may hide the gain."


def _fenced(lines: Sequence[str]) -> str:
    return "\n".join(["```python", *lines, "```"])
