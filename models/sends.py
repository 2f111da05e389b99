"""Decides when transfers start, where they wait for their sender's launches or for shared channels."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from streamplan.models.channels import Gate, bytes_per_ns, wire_ns
from streamplan.models.hardware import Hardware


class Send(NamedTuple):
    """What a transfer asks of the things that it shares."""

    sender: int
    launch_ns: int
    wire_ns: int
    """How long it holds its gates."""
    rate: int
    gates: Sequence[int]


class Sends:
    """The needs of some transfers, each given as (sender, receiver, bytes). Rates are scaled to whole numbers."""

    def __init__(self, hardware: Hardware, transfers: Sequence[tuple[int, int, int]]) -> None:
        pairs = dict.fromkeys((sender, receiver) for sender, receiver, _ in transfers)
        links = {ends: link for ends in pairs if (link := hardware.link_between(*ends))}
        number: dict[Gate, int] = {}
        routes = {
            ends: [number.setdefault(gate, len(number)) for gate in hardware.gates_between(*ends)] for ends in pairs
        }
        rates = {ends: bytes_per_ns(link.bandwidth_gb_s) for ends, link in links.items()}
        sizes = [bytes_per_ns(gate.bandwidth_gb_s) for gate in number]
        scale = math.lcm(*(rate.denominator for rate in (*rates.values(), *sizes)))
        scaled = {ends: int(rate * scale) for ends, rate in rates.items()}
        self.gates, self.capacity = list(number), [int(size * scale) for size in sizes]
        self.least_rate = min(scaled.values(), default=0)
        self.each = [
            Send(a, links[a, b].launch_ns, wire_ns(size, links[a, b].bandwidth_gb_s), scaled[a, b], routes[a, b])
            for a, b, size in transfers
        ]
        asked, launchers = Counter[int](), Counter[int]()
        for ends, link in links.items():
            asked.update({gate: scaled[ends] if link.exclusive else self.capacity[gate] + 1 for gate in routes[ends]})
            launchers[ends[0]] += bool(link.launch_ns) * (1 if link.exclusive else 2)
        crowded = any(rate > self.capacity[gate] for gate, rate in asked.items())
        self.can_wait = crowded or any(count > 1 for count in launchers.values())
        """Whether transfers on these links can compete. An exclusive link has only one under way."""


class SendQueue:
    """The state of the senders and the gates during one simulation.

    Tasks from `first` on are the transfers. `wake` asks the simulation to call `advance` at a later time. A transfer
    starts one launch before it takes its gates, so it always lasts its duration, and all waiting comes before that.
    """

    def __init__(self, sends: Sends, first: int, duration_ns: Sequence[int], wake: Callable[[int], None]) -> None:
        self._sends, self._first, self._duration_ns, self._wake = sends, first, duration_ns, wake
        self._free = list(sends.capacity)
        self._launched_ns: dict[int, int] = defaultdict(int)
        self._ready: list[int] = []
        self._launching: list[tuple[int, int]] = []
        self._holding: list[tuple[int, int]] = []
        self._blocked: list[list[tuple[int, int]]] = [[] for _ in sends.capacity]
        """[gate]: a heap of (end of launch, task) for the transfers that last failed there."""

    def add(self, task: int) -> None:
        """Take a transfer that became ready in this instant. It must have a duration."""
        self._ready.append(task)

    def advance(self, now: int) -> list[tuple[int, int]]:
        """Settle this instant, and list (task, start) for the transfers whose times are now known."""
        started = list(self._launch(now)) if self._ready else []
        turns: list[tuple[int, int, int]] = []  # (end of launch, task, the gate at which it waits or -1)
        while self._launching and self._launching[0][0] <= now:
            turns.append((*heapq.heappop(self._launching), -1))
        if self._holding and self._holding[0][0] <= now:
            turns += [(*heapq.heappop(self._blocked[gate]), gate) for gate in self._release(now) if self._blocked[gate]]
        if turns:
            started += self._admit(turns, now)
        return started

    def _need(self, task: int) -> Send:
        """Return a transfer's needs, cut to its duration, which an analysis may have shortened."""
        send, duration_ns = self._sends.each[task - self._first], self._duration_ns[task]
        if send.launch_ns + send.wire_ns <= duration_ns:
            return send
        launch_ns = min(send.launch_ns, duration_ns)
        return send._replace(launch_ns=launch_ns, wire_ns=duration_ns - launch_ns)

    def _launch(self, now: int) -> Iterator[tuple[int, int]]:
        """Give the ready transfers their turns on their senders. Yield those that have no gate to wait for."""
        ready, self._ready = sorted(self._ready), []
        for task in ready:
            send, start_ns = self._need(task), now
            if send.launch_ns:
                start_ns = max(now, self._launched_ns[send.sender])
                self._launched_ns[send.sender] = start_ns + send.launch_ns
            if not (send.gates and send.wire_ns):
                yield task, start_ns
                continue
            heapq.heappush(self._launching, (start_ns + send.launch_ns, task))
            if send.launch_ns:
                self._wake(start_ns + send.launch_ns)

    def _release(self, now: int) -> set[int]:
        gates: set[int] = set()
        while self._holding and self._holding[0][0] <= now:
            send = self._sends.each[heapq.heappop(self._holding)[1] - self._first]
            for gate in send.gates:
                self._free[gate] += send.rate
            gates.update(send.gates)
        return gates

    def _admit(self, turns: list[tuple[int, int, int]], now: int) -> Iterator[tuple[int, int]]:
        """Try the launched transfers in turn, and yield each that fits. Only a gate's release lets its own go."""
        free, failed = self._free, []
        heapq.heapify(turns)
        while turns:
            since_ns, task, waited_at = heapq.heappop(turns)
            send = self._need(task)
            for gate in send.gates:
                if free[gate] < send.rate:
                    failed.append((gate, (since_ns, task)))
                    break
            else:
                for gate in send.gates:
                    free[gate] -= send.rate
                heapq.heappush(self._holding, (now + send.wire_ns, task))
                self._wake(now + send.wire_ns)
                yield task, now - send.launch_ns
            if waited_at >= 0 and self._blocked[waited_at] and free[waited_at] >= self._sends.least_rate:
                heapq.heappush(turns, (*heapq.heappop(self._blocked[waited_at]), waited_at))
        for gate, waiter in failed:
            heapq.heappush(self._blocked[gate], waiter)
