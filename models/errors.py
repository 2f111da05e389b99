"""The errors that streamplan raises, and helpers that keep their messages to one useful line."""

import difflib
import heapq
import json
import traceback
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from operator import eq

_COMPARED = 2000


class StreamplanError(Exception):
    """The base of every error that streamplan raises on purpose."""


class InputError(StreamplanError, ValueError):
    """A file, an option or an object cannot be used. The message names the item and the fix."""


class MethodUnavailableError(InputError):
    """A method cannot take this problem: the graph is too large for it, say, or its solver is not installed."""


class InvalidPlanError(StreamplanError):
    """A plan breaks an execution rule. The message names the culprit."""


class StreamplanWarning(UserWarning):
    """Work went on, but the user should know something about its input."""


def warn(message: str) -> None:
    """Give a `StreamplanWarning`."""
    warnings.warn(message, StreamplanWarning, stacklevel=2)


def quote(text: object) -> str:
    """A user's name as it appears in a message: quoted, shortened, and with control characters escaped."""
    name = str(text)
    if len(name) > 200:
        name = f"{name[:100]}...{name[-97:]}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in json.dumps(name, ensure_ascii=False))


def listing(names: Sequence[object], separator: str = ", ", most: int = 12) -> str:
    """Quoted names; a long list loses its middle."""
    if len(names) <= most:
        return separator.join(map(quote, names))
    head, tail = names[: most - 2], names[-2:]
    return separator.join([*map(quote, head), f"({len(names) - most} more)", *map(quote, tail)])


def describe_error(error: BaseException) -> str:
    """Put any error's cause on one line. One that is not ours is shortened, and named by its type."""
    if isinstance(error, MemoryError):
        return "out of memory"
    text = " ".join(str(error).split())
    return text if isinstance(error, StreamplanError) else f"{type(error).__name__}: {text[:200]}".rstrip(": ")


def suggestion(wrong: str, known: Iterable[str], otherwise: str) -> str:
    """The known name that `wrong` is probably a misspelling of, as advice; `otherwise` if there is none."""
    by_folded = {name.casefold(): name for name in known}
    folded = wrong.casefold()[:200]
    close = difflib.get_close_matches(folded, _nearest(folded, by_folded), n=1)
    return f"did you mean {quote(by_folded[close[0]])}?" if close else otherwise


def _nearest(wrong: str, names: Iterable[str]) -> list[str]:
    """The names that share the longest prefix and suffix with `wrong`. Comparing all names in full is slow."""

    def shared(first: str, second: str) -> int:
        return sum(takewhile(bool, map(eq, first, second)))

    return heapq.nlargest(_COMPARED, names, lambda name: shared(name, wrong) + shared(name[:-201:-1], wrong[::-1]))


@contextmanager
def within_memory(where: object) -> Iterator[None]:
    """Turn a `MemoryError` into an `InputError`: an input within the limits may be too large for this machine."""
    try:
        yield
    except MemoryError as error:
        traceback.clear_frames(error.__traceback__)  # they hold what filled the memory
        raise InputError(f"{where}: it does not fit in the memory at hand; allow more, or give a part of it") from None
