"""Keeps the worker processes of a live run: starts them, talks to them, and replaces those that are lost."""

import os
import selectors
import socket
import struct
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from streamplan.models.errors import InputError
from streamplan.pipelines.live import worker
from streamplan.pipelines.live.messages import Connection
from streamplan.pipelines.live.stages_file import refuse_during_import
from streamplan.system.supervisor import Guard, Worker

MAX_WORKERS = 128
MAX_LOADING_S = 60
MAX_TRANSFER_S = 1
"""A worker that stops for so long in the middle of a message is lost."""
_RETRY_S, _BUFFER_BYTES = 1, 1 << 22

Post = tuple[int, str]
"""A card and one of its pools."""


class Member:
    """One worker process, and the connection that carries its batches."""

    def __init__(self, stages: Path, names: Sequence[str], card: int) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            for end in (ours, theirs):
                end.setblocking(True)
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
            for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
                ours.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", MAX_TRANSFER_S, 0))
            self.worker = Worker(worker.__name__, [theirs.fileno()], shows_output=True)
            self.setup = theirs.fileno(), os.path.abspath(stages), names, card
            self.connection = Connection(socket.socket(fileno=ours.detach()))
        self.card, self.born_s = card, time.monotonic()
        self.post: Post | None = None
        """None while it loads, and for a spare."""
        self.seat = 0
        """Its number within its post."""
        self.nodes_run: set[int] = set()


class Crew:
    """The workers of each post, with loaded spares on each card, so that a lost one is replaced at once."""

    def __init__(self, stages: Path, names: Sequence[str], posts: Mapping[Post, int], spares: int = 1) -> None:
        refuse_during_import()
        if os.name != "posix":
            raise InputError("live feeds need Linux or macOS; run them there")
        if (wanted := sum(posts.values())) > MAX_WORKERS:
            raise InputError(
                f"the plan needs {wanted:,} workers, and {MAX_WORKERS} is the most; give fewer cards, or smaller pools"
            )
        self._stages, self._names, self._spares_wanted = stages, names, spares
        self.idle: dict[Post, list[Member]] = {post: [] for post in posts}
        self._vacant: dict[int, deque[tuple[Post, int]]] = defaultdict(deque)
        for post, size in posts.items():
            self._vacant[post[0]] += [(post, seat) for seat in range(size)]
        self._spares: dict[int, list[Member]] = {card: [] for card in self._vacant}
        self._all: set[Member] = set()
        self._loading: set[Member] = set()
        self._retry_s = 0.0
        self.load_error: str | None = None
        """Why the last worker that failed to load did so."""
        self._resources = ExitStack()

    def open(self) -> None:
        """Start all workers, and wait until they have loaded the stages."""
        self._guard = self._resources.enter_context(Guard())
        self._selector = self._resources.enter_context(selectors.DefaultSelector())
        self._undertaker = self._resources.enter_context(ThreadPoolExecutor(1, "streamplan undertaker"))
        self.fill()

    def fill(self) -> None:
        """Wait until every post is filled. No worker may be busy meanwhile."""
        self.restock()
        while self._loading and not self.load_error:
            for member, _ in self.replies(0.05):
                self.replace(member)
            self.restock()
        if self.load_error:
            raise InputError(f"{self._stages}: {self.load_error}")

    def close(self) -> None:
        with self._resources:
            for member in self._all:  # So that they die side by side.
                member.worker.kill()
            while self._all:
                self._end(self._all.pop())

    def replies(self, timeout_s: float) -> Iterator[tuple[Member, worker.Reply | None]]:
        """Wait for workers that have loaded, and yield what each sent. None means that it is lost."""
        for key, _ in self._selector.select(timeout_s):
            member: Member = key.data
            if member in self._loading:
                self._welcome(member, member.connection.receive())
            elif member in self._all:
                yield member, member.connection.receive()

    def replace(self, member: Member, report: Callable[[str], object] = str) -> None:
        """Kill a worker, and give its post to a spare. Another thread waits for it, and reports how it died."""
        self._forget(member)
        self._undertaker.submit(lambda: report(self._end(member)))
        if member.post:
            with suppress(ValueError):
                self.idle[member.post].remove(member)
            self._vacant[member.card].append((member.post, member.seat))
        with suppress(ValueError):
            self._spares[member.card].remove(member)
        self._fill(member.card)

    def restock(self) -> None:
        """Start workers for the vacant posts and the missing spares."""
        now_s = time.monotonic()
        for member in [one for one in self._loading if now_s - one.born_s > MAX_LOADING_S]:
            self._welcome(member, (f"it did not load in {MAX_LOADING_S} s; do less at import", [], 0, 0))
        for card, spares in self._spares.items() if now_s >= self._retry_s else ():
            coming = len(spares) + sum(member.card == card for member in self._loading)
            for _ in range(len(self._vacant[card]) + self._spares_wanted - coming):
                try:
                    member = Member(self._stages, self._names, card)
                except OSError as error:
                    self._postpone(f"no process could be started for it ({error.strerror}); give smaller pools")
                    return
                self._all.add(member)
                self._loading.add(member)
                self._guard.watch(member.worker)
                member.worker.channel.send(member.setup)
                self._selector.register(member.connection.socket, selectors.EVENT_READ, member)

    def _welcome(self, member: Member, reply: worker.Reply | None) -> None:
        if reply and reply[0] is None:
            self._loading.remove(member)
            self._spares[member.card].append(member)
            self._fill(member.card)
            return
        self._forget(member)
        cause = self._end(member)
        self._postpone(reply[0] if reply else f"while it loaded, its process {cause}")

    def _postpone(self, error: str | None) -> None:
        self.load_error, self._retry_s = error, time.monotonic() + _RETRY_S

    def _fill(self, card: int) -> None:
        while self._spares[card] and self._vacant[card]:
            member, (post, seat) = self._spares[card].pop(), self._vacant[card].popleft()
            member.post, member.seat = post, seat
            self.idle[post].append(member)

    def _forget(self, member: Member) -> None:
        self._all.remove(member)
        self._loading.discard(member)
        self._selector.unregister(member.connection.socket)

    def _end(self, member: Member) -> str:
        member.worker.kill()
        cause = member.worker.cause_of_death()
        if not member.worker.is_alive:  # One that is stuck in a driver dies only when that returns.
            member.worker.close()
            self._guard.forget(member.worker)
        member.connection.close()
        return cause
