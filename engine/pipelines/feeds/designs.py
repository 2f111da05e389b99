"""Lists the designs for a card: which stages are merged into one node, and the size of a batch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, combinations, pairwise
from statistics import fmean

from streamplan.models.feeds import Feeds, FeedStage


@dataclass(frozen=True, slots=True)
class StageGroup:
    """A node: stages that are merged into one submission.

    It pays one gap and the largest of their fixed costs, or all of them and one hand-off if the feeds have a time for
    that. It holds all their units throughout.
    """

    stages: tuple[str, ...]
    submit_ns: int
    frame_ns: int
    max_batch: int
    demands: tuple[Mapping[str, int], ...] = field(compare=False)
    """For each class, with its quotas."""
    after: tuple[int, ...] = field(compare=False)
    """The positions of the nodes whose results it takes."""
    jitter: float = field(compare=False)

    @property
    def name(self) -> str:
        return "+".join(self.stages)

    def duration_ns(self, frames: int) -> int:
        return self.submit_ns + frames * self.frame_ns


@dataclass(frozen=True, slots=True)
class Design:
    nodes: tuple[StageGroup, ...]
    batch: int = 1
    serial: bool = False
    """A thread for each feed, which waits for each stage and for each frame."""

    @property
    def last_nodes(self) -> list[int]:
        """The positions of the nodes whose results no other takes."""
        return [at for at in range(len(self.nodes)) if not any(at in node.after for node in self.nodes)]

    def submissions(self, node: StageGroup, feeds: int) -> int:
        """Count a node's submissions for one frame of each of `feeds` feeds."""
        return -(-feeds // min(self.batch, node.max_batch))

    def batches(self, node: StageGroup, feeds: int) -> list[range]:
        """Split the feeds into a node's submissions, as evenly as can be and the larger first."""
        number = self.submissions(node, feeds)
        sizes = (feeds // number + (at < feeds % number) for at in range(number))
        return [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def serial_design(feeds: Feeds) -> Design:
    return Design(_nodes(feeds, range(len(feeds.stages) + 1)), serial=True)


def all_designs(feeds: Feeds) -> Iterator[Design]:
    """Yield every design, those with fewer merges first. The serial one is among them, so a plan is never worse."""
    joints = [at for at, stage in enumerate(feeds.stages) if at and _may_merge(feeds, feeds.stages[at - 1], stage)]
    for merges in range(len(joints) + 1):
        for merged in combinations(joints, merges):
            cuts = [at for at in range(len(feeds.stages) + 1) if at not in merged]
            nodes = _nodes(feeds, cuts)
            for batch in range(1, max(node.max_batch for node in nodes) + 1):
                if feeds.batch in (None, batch):
                    yield Design(nodes, batch)
        if not merges and feeds.batch in (None, 1):
            yield serial_design(feeds)


def _may_merge(feeds: Feeds, first: FeedStage, second: FeedStage) -> bool:
    """Whether two neighbours form a chain, with no fork or join between them."""
    readers = [name for name, inputs in feeds.inputs.items() if first.name in inputs]
    return second.merge and readers == [second.name] and len(feeds.inputs[second.name]) == 1


def _nodes(feeds: Feeds, cuts: Iterable[int]) -> tuple[StageGroup, ...]:
    groups = [feeds.stages[first:end] for first, end in pairwise(cuts)]
    position = {stages[-1].name: at for at, stages in enumerate(groups)}
    return tuple(_node(feeds, group, tuple(position[name] for name in feeds.inputs[group[0].name])) for group in groups)


def _node(feeds: Feeds, stages: Sequence[FeedStage], after: tuple[int, ...]) -> StageGroup:
    demand = {pool: max(other.demand.get(pool, 0) for other in stages) for stage in stages for pool in stage.demand}
    fixed = [stage.submit_ns for stage in stages]
    weights = [stage.submit_ns + stage.frame_ns + 1 for stage in stages]
    return StageGroup(
        tuple(stage.name for stage in stages),
        (max(fixed) if feeds.handoff_ns is None else sum(fixed) + feeds.handoff_ns) + feeds.hardware.kernel_gap_ns,
        sum(stage.frame_ns for stage in stages),
        min(stage.max_batch for stage in stages),
        tuple(feeds.demand_of(one, demand) for one in feeds.classes),
        after,
        fmean([feeds.stress.jitter if stage.jitter is None else stage.jitter for stage in stages], weights),
    )
