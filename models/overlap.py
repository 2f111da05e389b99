"""Simulates ops that slow each other down, or that start on fewer cores than they demand.

Each device has a clock of its own, in which its ops, gaps and events take their stated times. It ticks more slowly
while ops overlap. Launches and transfers keep real time, and reach a device at its first tick after them.
"""

import heapq
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate

from streamplan.models.execution import Execution
from streamplan.models.hardware import SLOWDOWN_SCALE
from streamplan.models.sends import SendQueue
from streamplan.models.times import Times

_WAKE = -1


def slowed(times: Times, slowdown: int) -> Times:
    """Turn the times of one device's own clock into real times, where each op ran with its whole demand."""
    change = dict.fromkeys(times.ready, 0) | dict.fromkeys(times.start, 0) | dict.fromkeys(times.finish, 0)
    for start, finish in zip(times.start, times.finish, strict=True):
        change[start] += 1
        change[finish] -= 1
    ticks = sorted(change)
    real, extra = dict(zip(ticks[:1], ticks[:1], strict=True)), 0
    for tick, following, running in zip(ticks, ticks[1:], accumulate(map(change.__getitem__, ticks)), strict=False):
        if running > 1:
            extra += (following - tick) * (running - 1) * slowdown
        real[following] = following + extra // SLOWDOWN_SCALE
    ready, starts, ends = (list(map(real.__getitem__, own)) for own in (times.ready, times.start, times.finish))
    return Times(ready, starts, ends)


@dataclass(slots=True)
class _Running:
    held: dict[str, int]
    speed: Fraction
    end: int


class _Device:
    """One device's clock, free units and ops under way."""

    def __init__(self, resources: Mapping[str, int], shared: Collection[str], slowdown: int) -> None:
        self.free, self.shared, self.slowdown = dict(resources), shared, slowdown
        self.tick = self.real = 0
        """The time on its own clock, and the real time in 1/`SLOWDOWN_SCALE` ns."""
        self.agenda: list[tuple[int, bool, int]] = []
        """(tick, is it the end?, op)"""
        self.inbox: list[tuple[int, int]] = []
        """(real ns, op) for launches and transfers."""
        self.waiting: list[tuple[int, int, int]] = []
        self.running: dict[int, _Running] = {}
        self.short: list[int] = []
        """The running ops that lack some of their demand, in the order of their starts."""

    def next_tick(self) -> tuple[int, int] | None:
        """Return the next tick at which something happens, and its real time."""
        agenda = self.agenda
        while agenda and agenda[0][1] and self._is_stale(agenda[0][0], agenda[0][2]):
            heapq.heappop(agenda)
        length = SLOWDOWN_SCALE + self.slowdown * max(0, len(self.running) - len(self.short) - 1)
        ticks = [agenda[0][0]] if agenda else []
        if self.inbox:
            ticks.append(self.tick + max(0, -((self.real - self.inbox[0][0] * SLOWDOWN_SCALE) // length)))
        return (tick := min(ticks), self.real + (tick - self.tick) * length) if ticks else None

    def _is_stale(self, tick: int, op: int) -> bool:
        return op not in self.running or self.running[op].end != tick

    def can_start(self, demand: Mapping[str, int]) -> bool:
        return all(self.free[pool] >= (1 if pool in self.shared else wanted) for pool, wanted in demand.items())

    def start(self, op: int, demand: Mapping[str, int], duration_ns: int) -> int:
        """Start an op on what is free. Return the ticks that it loses if it gets no more."""
        self.running[op] = _Running(dict.fromkeys(demand, 0), Fraction(1), self.tick + duration_ns)
        lost = self.top_up(op, demand)
        if not lost:
            heapq.heappush(self.agenda, (self.tick + duration_ns, True, op))
        if self.running[op].held != demand:
            self.short.append(op)
        return lost

    def top_up(self, op: int, demand: Mapping[str, int]) -> int:
        """Give an op the free units that it lacks, and return by how many ticks that moves its end."""
        run = self.running[op]
        for pool, wanted in demand.items():
            more = min(wanted - run.held[pool], self.free[pool])
            run.held[pool] += more
            self.free[pool] -= more
        shares = [Fraction(run.held[pool], wanted) for pool, wanted in demand.items() if run.held[pool] < wanted]
        if not shares and run.speed == 1:
            return 0
        speed, was = min(shares, default=Fraction(1)), run.end
        run.end, run.speed = self.tick - (self.tick - was) * run.speed // speed, speed
        if run.end != was:
            heapq.heappush(self.agenda, (run.end, True, op))
        return run.end - was

    def end(self, op: int) -> bool:
        """End an op now, unless its end has moved."""
        if self._is_stale(self.tick, op):
            return False
        for pool, held in self.running.pop(op).held.items():
            self.free[pool] += held
        if op in self.short:
            self.short.remove(op)
        return True


class Overlapping:
    """One simulation. It follows the plain simulator's rules, and gives the same times where nothing overlaps."""

    def __init__(self, execution: Execution, only: Collection[int] | None) -> None:
        self.execution = execution
        self.placement = placement = execution.placement
        hardware, size = placement.hardware, len(execution.before)
        self.tasks = range(size) if only is None else only
        self.duration = list(execution.duration_ns)
        self.devices = {
            number: _Device(hardware.resources_on(number), hardware.shared_pools, hardware.scaled_slowdown)
            for number in sorted(placement.streams_on)
        }
        self.pending = [sum(other in self.tasks for other in earlier) for earlier in execution.before]
        self.released = [0] * size
        """An op's tick, or a transfer's real time."""
        self.wait_cost = [0] * size
        for _, wait in placement.events:
            self.wait_cost[wait] += hardware.event_wait_ns
        self.ready, self.start, self.finish, self.lost = [0] * size, [0] * size, [0] * size, 0
        self.network: list[tuple[int, int]] = []
        self.sends = SendQueue(
            execution.sends, execution.op_count, self.duration, lambda ns: heapq.heappush(self.network, (ns, _WAKE))
        )

    def run(self) -> Times:
        launches = self.execution.launches
        for launched in (launches.from_start, *launches.after_sync.values()):
            for op, _ in launched:
                self.pending[op] += 1
        for task in self.tasks:
            if not self.pending[task]:
                self.pending[task] = 1
                self._release(task, 0)
        self._launch(launches.from_start, 0)
        while True:
            due = [(when[1], number, when[0]) for number, one in self.devices.items() if (when := one.next_tick())]
            real, number, tick = min(due, default=(0, 0, 0))
            if self.network and (not due or self.network[0][0] < real // SLOWDOWN_SCALE):
                self._send(self.network[0][0])
            elif due:
                device = self.devices[number]
                device.tick, device.real = tick, real
                self._settle(device, real // SLOWDOWN_SCALE)
                self._share_out(device, real // SLOWDOWN_SCALE)
            else:
                return Times(self.ready, self.start, self.finish, self.lost)

    def _release(self, task: int, time: int) -> None:
        self.released[task] = max(self.released[task], time)
        self.pending[task] -= 1
        if self.pending[task]:
            return
        if task < self.execution.op_count:
            agenda = self.devices[self.placement.device_of[task]].agenda
            heapq.heappush(agenda, (self.released[task] + self.wait_cost[task], False, task))
        else:
            heapq.heappush(self.network, (self.released[task], task))

    def _launch(self, launched: Sequence[tuple[int, int]], now_ns: int) -> None:
        for op, after_ns in launched:
            if op in self.tasks:
                heapq.heappush(self.devices[self.placement.device_of[op]].inbox, (now_ns + after_ns, op))

    def _send(self, now_ns: int) -> None:
        started = []
        while self.network and self.network[0][0] == now_ns:
            _, task = heapq.heappop(self.network)
            if task != _WAKE and self.duration[task] and self.execution.sends.can_wait:
                self.sends.add(task)
            elif task != _WAKE:
                started.append((task, now_ns))
        for task, start_ns in [*started, *self.sends.advance(now_ns)]:
            self.ready[task] = self.start[task] = start_ns
            self.finish[task] = arrival_ns = start_ns + self.duration[task]
            for later in self.execution.after[task]:
                if later < self.execution.op_count:
                    self._launch([(later, 0)], arrival_ns)
                elif later in self.tasks:
                    self._release(later, arrival_ns)

    def _settle(self, device: _Device, now_ns: int) -> None:
        """Handle all that arrives, ends or becomes ready at the device's present tick."""
        while True:
            if device.inbox and device.inbox[0][0] <= now_ns:
                self._release(heapq.heappop(device.inbox)[1], device.tick)
            elif device.agenda and device.agenda[0][0] == device.tick:
                _, ends, op = heapq.heappop(device.agenda)
                if not ends:
                    self._make_ready(device, op, now_ns)
                elif device.end(op):
                    self._end(device, op, now_ns)
            else:
                return

    def _make_ready(self, device: _Device, op: int, now_ns: int) -> None:
        self.ready[op] = self.start[op] = now_ns
        if self.duration[op]:
            device.waiting.append((device.tick, self.placement.stream_of[op], op))
        else:
            self._end(device, op, now_ns)

    def _end(self, device: _Device, op: int, now_ns: int) -> None:
        execution, hardware = self.execution, self.placement.hardware
        self.finish[op] = now_ns
        self._launch(execution.launches.after_sync.get(op, ()), now_ns)
        cleared = device.tick + (hardware.kernel_gap_ns if self.duration[op] else 0)
        for later in execution.after[op]:
            if later in self.tasks:
                latency = hardware.event_latency_ns if execution.is_event(op, later) else 0
                self._release(later, cleared + latency if later < execution.op_count else now_ns)

    def _share_out(self, device: _Device, now_ns: int) -> None:
        """Give the free units to the running ops that are short of them, and then to the waiting ops."""
        demand = self.placement.demand
        for op in device.short:
            self.lost += device.top_up(op, demand[op])
        device.short = [op for op in device.short if device.running[op].held != demand[op]]
        waiting, device.waiting = sorted(device.waiting), []
        for entry in waiting:
            if device.can_start(demand[op := entry[2]]):
                self.start[op] = now_ns
                self.lost += device.start(op, demand[op], self.duration[op])
            else:
                device.waiting.append(entry)
