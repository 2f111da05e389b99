"""Models one mixture-of-experts layer: the tokens of each expert and rank, and what each step costs a chunk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from streamplan.models.hardware import Hardware

MAX_CHUNKS, MAX_EXPERTS = 256, 4096


class StepCost(NamedTuple):
    fixed_ns: int
    token_ns: Fraction
    expert_ns: int = 0
    token_bytes: int = 0


class Durations(NamedTuple):
    """Nanoseconds for each chunk."""

    dispatch: list[int]
    compute: list[list[int]]
    """By rank, then by chunk."""
    combine: list[int]


@dataclass(frozen=True)
class Layer:
    name: str
    tokens: tuple[int, ...]
    """For each expert."""
    placement: tuple[int, ...]
    """Each expert's rank."""
    ranks: int
    dispatch: StepCost
    compute: StepCost
    combine: StepCost
    links: int
    in_flight: int | None
    hardware: Hardware

    @cached_property
    def experts_on(self) -> list[list[int]]:
        experts: list[list[int]] = [[] for _ in range(self.ranks)]
        for expert, rank in enumerate(self.placement):
            experts[rank].append(expert)
        return experts

    @cached_property
    def rank_tokens(self) -> list[int]:
        return [sum(self.tokens[expert] for expert in experts) for experts in self.experts_on]

    def durations(self, chunks: int) -> Durations:
        """Price each chunk. Dispatch and combine are all-to-all, so each lasts as long as the fullest rank's part."""
        fullest = even_parts(max(self.rank_tokens), chunks)
        return Durations(
            self._sent(self.dispatch, fullest),
            [self._computed(rank, chunks) for rank in range(self.ranks)],
            self._sent(self.combine, fullest),
        )

    def quick_bound_ns(self, chunks: int) -> int:
        """Bound the makespan by the fullest rank alone: one step's work, after the first chunk and before the last."""
        fullest = even_parts(most := max(self.rank_tokens), chunks)
        out, back = self._sent(self.dispatch, fullest), self._sent(self.combine, fullest)
        work = self._computed(self.rank_tokens.index(most), chunks)
        paths = sum(out) + work[-1] + back[-1], out[0] + sum(work) + back[-1], out[0] + work[0] + sum(back)
        return self.hardware.duration_on(0, max(*paths, sum(out) + sum(back) if self.links == 1 else 0))

    def balanced(self) -> "Layer":
        """Spread the same tokens evenly over the ranks that have experts."""
        tokens, used = list(self.tokens), [experts for experts in self.experts_on if experts]
        for experts, total in zip(used, even_parts(sum(tokens), len(used)), strict=True):
            for expert, own in zip(experts, even_parts(total, len(experts)), strict=True):
                tokens[expert] = own
        return replace(self, tokens=tuple(tokens))

    def placed_again(self) -> "Layer":
        """Place the experts anew, the fullest first, each on the emptiest rank with room.

        A rank keeps its number of experts.
        """
        room, load = [len(experts) for experts in self.experts_on], [0] * self.ranks
        placement = list(self.placement)
        for expert in sorted(range(len(placement)), key=lambda expert: -self.tokens[expert]):
            placement[expert] = rank = min((at for at in range(self.ranks) if room[at]), key=load.__getitem__)
            room[rank] -= 1
            load[rank] += self.tokens[expert]
        return replace(self, placement=tuple(placement))

    def _sent(self, cost: StepCost, sizes: Sequence[int]) -> list[int]:
        link = self.hardware.link if cost.token_bytes else None
        each = {
            size: round(size * cost.token_ns) + (link.transfer_ns(size * cost.token_bytes) if link else 0)
            for size in set(sizes)
        }
        return [cost.fixed_ns + each[size] for size in sizes]

    def _computed(self, rank: int, chunks: int) -> list[int]:
        """Price one rank's compute for each chunk.

        The rank's tokens go to the chunks in turn, expert after expert. A chunk with none costs nothing.
        """
        cost, everywhere, rare, done = self.compute, 0, [0] * chunks, 0
        for expert in self.experts_on[rank]:
            if (own := self.tokens[expert]) >= chunks:
                everywhere += 1
            else:
                for token in range(done, done + own):
                    rare[token % chunks] += 1
            done += own
        sizes = even_parts(done, chunks)
        each = {size: cost.fixed_ns + round(size * cost.token_ns) for size in set(sizes)}
        return [
            each[size] + cost.expert_ns * (everywhere + more) if size else 0
            for size, more in zip(sizes, rare, strict=True)
        ]


def even_parts(total: int, parts: int) -> list[int]:
    """Split `total` as evenly as can be, with the larger parts first."""
    size, more = divmod(total, parts)
    return [size + 1] * more + [size] * (parts - more)


def apportioned(total: int, shares: Sequence[Fraction]) -> list[int]:
    """Split `total` into whole numbers by these shares, rounding up the largest remainders."""
    whole = sum(shares)
    exact = [total * share / whole for share in shares]
    parts = [int(part) for part in exact]
    for at in sorted(range(len(parts)), key=lambda at: parts[at] - exact[at])[: total - sum(parts)]:
        parts[at] += 1
    return parts
