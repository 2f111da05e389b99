"""Lists the designs for a card: which stages are merged into one node, and the size of a batch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, combinations, pairwise

from streamplan.models.feeds import Feeds, FeedStage


@dataclass(frozen=True, slots=True)
class StageGroup:
    """A node: stages that are merged into one submission.

    It pays the largest of their fixed costs and one gap, and holds all their units throughout.
    """

    stages: tuple[str, ...]
    submit_ns: int
    frame_ns: int
    max_batch: int
    demands: tuple[Mapping[str, int], ...] = field(compare=False)
    """For each class, with its quotas."""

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

    def submissions(self, node: StageGroup, feeds: int) -> int:
        """Count a node's submissions for one frame of each of `feeds` feeds."""
        return -(-feeds // min(self.batch, node.max_batch))

    def batches(self, node: StageGroup, feeds: int) -> list[range]:
        """Split the feeds into a node's submissions, as evenly as can be and the larger first."""
        number = self.submissions(node, feeds)
        sizes = (feeds // number + (at < feeds % number) for at in range(number))
        return [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def serial_design(feeds: Feeds) -> Design:
    return Design(tuple(_node(feeds, [stage]) for stage in feeds.stages), serial=True)


def all_designs(feeds: Feeds) -> Iterator[Design]:
    """Yield every design, those with fewer merges first. The serial one is among them, so a plan is never worse."""
    joints = [at for at, stage in enumerate(feeds.stages) if at and stage.merge]
    for merges in range(len(joints) + 1):
        for merged in combinations(joints, merges):
            cuts = [at for at in range(len(feeds.stages) + 1) if at not in merged]
            nodes = tuple(_node(feeds, feeds.stages[first:end]) for first, end in pairwise(cuts))
            for batch in range(1, max(node.max_batch for node in nodes) + 1):
                if feeds.batch in (None, batch):
                    yield Design(nodes, batch)
        if not merges and feeds.batch in (None, 1):
            yield serial_design(feeds)


def _node(feeds: Feeds, stages: Sequence[FeedStage]) -> StageGroup:
    demand = {pool: max(other.demand.get(pool, 0) for other in stages) for stage in stages for pool in stage.demand}
    return StageGroup(
        tuple(stage.name for stage in stages),
        max(stage.submit_ns for stage in stages) + feeds.hardware.kernel_gap_ns,
        sum(stage.frame_ns for stage in stages),
        min(stage.max_batch for stage in stages),
        tuple(feeds.demand_of(one, demand) for one in feeds.classes),
    )
