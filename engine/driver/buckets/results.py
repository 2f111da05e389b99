"""What a solve over buckets gives. All its times are simulated."""

from dataclasses import dataclass

from streamplan.driver.uncertainty import WORTH_STREAMS
from streamplan.models.plan import Plan


@dataclass(frozen=True, slots=True)
class BucketRow:
    """One bucket under the shared plan, and under a plan of its own."""

    name: str
    weight: float
    """Its share of the runs."""
    single_stream_ns: int
    shared_ns: int
    own_ns: int
    lower_bound_ns: int
    own_plan: Plan
    """The best found for it alone, which may be the shared one."""

    @property
    def gain(self) -> float:
        """How many times as fast its own plan is."""
        return _ratio(self.shared_ns, self.own_ns)


@dataclass(frozen=True, slots=True)
class SharedPlan:
    """One plan that is valid in every bucket, and what a plan for each would gain."""

    plan: Plan
    rows: tuple[BucketRow, ...]
    interrupted: bool = False

    @property
    def mean_ns(self) -> int:
        """The plan's weighted mean makespan."""
        return round(sum(row.weight * row.shared_ns for row in self.rows))

    @property
    def gain(self) -> float:
        """How many times as fast the buckets' own plans are, in the weighted mean."""
        return _ratio(self.mean_ns, round(sum(row.weight * row.own_ns for row in self.rows)))

    @property
    def most_gain(self) -> float:
        """The most that any plans for each bucket could gain, by the proven bounds."""
        return _ratio(self.mean_ns, round(sum(row.weight * row.lower_bound_ns for row in self.rows)))

    @property
    def own_plans_pay(self) -> bool:
        return self.gain >= WORTH_STREAMS


def _ratio(slower_ns: int, faster_ns: int) -> float:
    return max(1, slower_ns) / max(1, faster_ns)
