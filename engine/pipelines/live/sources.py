"""Supplies the frames of live feeds: built in, from video files, or from the user's iterators."""

import os
import pickle
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from queue import SimpleQueue

from streamplan.models.errors import InputError, describe_error, quote
from streamplan.system import extras

Given = Iterable[object] | str | os.PathLike[str] | None
"""An iterable of frames, a video file, or None for the built-in source."""
_AHEAD = 2


class Source:
    """The built-in source. Its frames have no picture, and are always there."""

    def __init__(self, feed: str) -> None:
        self.feed, self._number = feed, -1
        self.error: str | None = None

    @property
    def has_ended(self) -> bool:
        return False

    @property
    def is_ready(self) -> bool:
        return True

    def take(self) -> bytes | None:
        """Return the next frame as a pickle, or None if there is none now. It never waits."""
        self._number += 1
        return pickle.dumps({"feed": self.feed, "number": self._number})

    def close(self) -> None:
        """Stop reading."""


_Requests = SimpleQueue["_ReadAhead | None"]


class _ReadAhead(Source):
    """An iterator that another thread keeps a few frames ahead, since it may block."""

    def __init__(self, feed: str, frames: Iterator[object], requests: _Requests, *, owns_thread: bool) -> None:
        super().__init__(feed)
        self._frames = frames
        self._requests, self._owns_thread = requests, owns_thread
        self._read, self._reading, self._is_closed = deque[bytes](), threading.Lock(), False
        for _ in range(_AHEAD):
            requests.put(self)

    @property
    def has_ended(self) -> bool:
        return self._is_closed and not self._read

    @property
    def is_ready(self) -> bool:
        return self._is_closed or bool(self._read)

    def take(self) -> bytes | None:
        if not self._read:
            return None
        if not self._is_closed:
            self._requests.put(self)
        return self._read.popleft()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._requests.put(self)
            if self._owns_thread:
                self._requests.put(None)

    def read(self) -> None:
        """Read a frame, or let go of a closed iterator: its clean-up may block, so it too belongs on this thread."""
        with self._reading:
            try:
                if self._is_closed:
                    self._frames = iter(())
                else:
                    self._read.append(pickle.dumps(next(self._frames), 5))
            except StopIteration:
                self.close()
            except BaseException as error:  # noqa: BLE001 (the user's iterator may raise anything)
                self.error = f"the source of feed {quote(self.feed)} raised {describe_error(error)}"
                self.close()


class Sources:
    """Opens sources. Video files share a few threads, and an iterator has its own, as it may block for ever."""

    def __init__(self) -> None:
        self._videos, self._video_threads = _Requests(), 0
        self._opened: set[Source] = set()

    def open(self, feed: str, given: Given) -> Source:
        if given is None:
            return Source(feed)
        if isinstance(given, str | os.PathLike):
            source = _ReadAhead(feed, _video(os.fspath(given)), self._videos, owns_thread=False)
            if self._video_threads < (os.cpu_count() or 1):
                self._video_threads += 1
                _serve(self._videos)
        elif isinstance(given, Iterable):
            source = _ReadAhead(feed, iter(given), requests := _Requests(), owns_thread=True)
            _serve(requests)
        else:
            raise InputError(f"the source of feed {quote(feed)} is no iterable and no video file; give one of them")
        self._opened.add(source)
        return source

    def release(self, source: Source) -> None:
        source.close()
        self._opened.discard(source)

    def close(self) -> None:
        for source in list(self._opened):
            self.release(source)
        for _ in range(self._video_threads):
            self._videos.put(None)


def _serve(requests: _Requests) -> None:
    def serve() -> None:
        while source := requests.get():
            source.read()

    threading.Thread(target=serve, name="streamplan source", daemon=True).start()


def _video(path: str) -> Iterator[object]:
    """Decode a file over and over, into RGB arrays. One that gives no first frame is refused at once."""
    extras.require("av", "video", "reading a video file")
    import av

    def pictures() -> Iterator[object]:
        while True:
            with ExitStack() as stack:
                file = stack.enter_context(open(path, "rb"))  # noqa: PTH123
                container = stack.enter_context(av.open(file, "r", options={"protocol_whitelist": "file"}))
                stream = container.streams.video[0]
                stream.thread_count = 1
                decoded = container.decode(stream)
                for frame in chain([next(decoded)], decoded):
                    yield frame.to_ndarray(format="rgb24")

    frames = pictures()
    try:
        return chain([next(frames)], frames)
    except (OSError, av.FFmpegError) as error:
        raise InputError(f"{path}: cannot read it as a video ({error.strerror}); give a video file") from None
    except (IndexError, RuntimeError):
        raise InputError(f"{path}: it has no pictures; give a video file") from None
