"""The outcome of one check, and the facts that checks are made from."""

from dataclasses import dataclass
from typing import Literal

from streamplan.analysis.explanation.account import GainAccount
from streamplan.analysis.explanation.limits import Limit
from streamplan.analysis.explanation.waits import EventKinds
from streamplan.analysis.explanation.what_if import Alternatives
from streamplan.analysis.playback import Playback
from streamplan.models.values import show_us

Status = Literal["ok", "found", "skipped"]

NO_GAIN = 0.005
"""A gain below this share of the single stream's time counts as none. Real gains can be 1%."""

TITLES = {
    "baseline": "The baseline rests on estimated durations",
    "parallelism": "The graph has little to overlap",
    "events": "Some waits are redundant or late",
    "side-streams": "Side streams hardly overlap",
    "capacity": "Demand exceeds a pool",
    "hotspots": "Imbalance or heavy contention",
    "stream-count": "A faster or smaller plan exists",
    "gain": "No gain over one stream",
    "no-speed-up": "More streams, same time",
    "regression": "Slower than one stream",
    "queueing": "Parallel in the graph, in line on the chip",
    "small-increment": "Knowing durations adds little",
    "stall": "Execution cannot go on",
}
"""What it means when a check finds something: the eight points of the checklist, then the five symptoms."""
SYMPTOMS = tuple(TITLES)[8:]


@dataclass(frozen=True, slots=True)
class Finding:
    """The outcome of one of the checks of `explain`, with its evidence."""

    id: str
    status: Status
    """`found`: a point of the checklist is not met, or a symptom shows."""
    evidence: str
    advice: str | None = None
    """A command and its flags."""

    @property
    def title(self) -> str:
        return TITLES[self.id]

    @property
    def is_symptom(self) -> bool:
        return self.id in SYMPTOMS


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    playback: Playback
    value_ns: int
    chain_ns: int
    account: GainAccount
    waits: EventKinds
    limit: Limit
    alternatives: Alternatives

    @property
    def is_single(self) -> bool:
        return self.playback.verdict.streams <= 1 and self.playback.verdict.devices <= 1

    @property
    def gains(self) -> bool:
        return self.account.net_gain_ns > NO_GAIN * self.account.single_stream_ns

    @property
    def balance(self) -> str:
        """The overlap against the largest cost, in words."""
        account = self.account
        cost_ns, name = max(
            (account.synchronisation_ns, "synchronisation"),
            (account.stream_management_ns, "stream management"),
            (account.contention_ns, "contention"),
            (account.transfers_ns, "transfers"),
            (account.device_speeds_ns, "slower devices"),
        )
        cost = f"the largest cost is {name}, {show_us(cost_ns)}" if cost_ns > 0 else "nothing is paid for it"
        return f"overlap wins {show_us(account.overlap_ns)} and {cost}"


def judged(check: str, found: object, evidence: str, advice: str | None) -> Finding:
    return Finding(check, "found" if found else "ok", evidence, advice)
