"""Gives mutated files to every reader. Each must give a result, or one line of streamplan's own error.

    scripts/fuzz.py --inputs 100000 --workers 2

Any other exception is a fault, and so are a hang, a crash, and memory past the cap. An input depends only on the seed,
the reader and its number. Those that fail are saved, and the exit code is then 1. It needs Linux and the test extra.
"""

import argparse
import gc
import multiprocessing
import os
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter, defaultdict, deque
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

import psutil
from fuzz_mutations import mutated

from streamplan.models.errors import StreamplanError

RESULT, REFUSAL, FAULT = "results", "refusals", "faults"
_CHUNK = 2000


class Outcome(NamedTuple):
    reader: str
    number: int
    kind: str
    cause: str = ""
    """The same for faults of one kind."""
    details: str = ""
    seconds: float = 0.0


class Hang(BaseException):
    """No reader may catch it."""


def input_of(readers, name, seed, number):
    rng = random.Random(f"{seed} {name} {number}")
    return mutated(rng.choice(readers[name].seeds), readers[name].ways, rng)


def attempt(reader, data, folder):
    """(the kind of outcome, its cause, details)"""
    (path := folder / f"input-{os.getpid()}{reader.suffix}").write_bytes(data)
    try:
        with warnings.catch_warnings(action="ignore"):
            reader.read(path)
    except (Exception, Hang) as error:  # noqa: BLE001 - Any other error is the fault that the fuzzer looks for.
        if isinstance(error, StreamplanError) and len(str(error).splitlines()) == 1 and len(str(error)) < 20_000:
            return REFUSAL, "", str(error)
        frames = traceback.extract_tb(error.__traceback__)
        last = [frame for frame in frames if not re.search(r"^<|/lib/python|-packages/", frame.filename)][-1]
        what = "a message that is not one line" if isinstance(error, StreamplanError) else type(error).__name__
        details = "".join(line[:500] for line in traceback.format_exception(error, limit=-12))
        return FAULT, f"{what} at {'/'.join(Path(last.filename).parts[-2:])}:{last.lineno}", details
    finally:
        path.unlink()
    return RESULT, "", ""


def _work(readers, jobs, options, folder, at, sender):
    """Python's own loops are interrupted. The two other timers end the process, wherever it is stuck."""

    def hang(_signal, _frame):
        raise Hang

    cap = psutil.Process().memory_info().vms + options.memory_mb * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    signal.signal(signal.SIGPROF, hang)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    outcomes = []
    for at.value, (name, number) in enumerate(jobs):
        began, data = time.process_time(), input_of(readers, name, options.seed, number)
        for timer, times in ((signal.ITIMER_PROF, 1), (signal.ITIMER_VIRTUAL, 2), (signal.ITIMER_REAL, 20)):
            signal.setitimer(timer, times * options.hang_s)
        outcomes.append(Outcome(name, number, *attempt(readers[name], data, folder), time.process_time() - began))
        signal.setitimer(signal.ITIMER_PROF, 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    sender.send(outcomes)


def fuzz(readers, options, folder):
    """The outcome of each input. If a process dies, its input is a fault and its others are read again."""
    for name, reader in readers.items():
        for data in reader.seeds:  # This also does the imports, once and outside the time limit.
            if (found := attempt(reader, data, folder))[0] != RESULT:
                raise SystemExit(f"A seed of {name} is not read: {found[2]}")
    shares = [one.share for one in readers.values()]
    names = random.Random(options.seed).choices(list(readers), shares, k=options.inputs)
    jobs = [(name, number) for name, count in Counter(names).items() for number in range(count)]
    size = max(1, min(_CHUNK, -(-len(jobs) // options.workers)))
    waiting, running = deque(jobs[at : at + size] for at in range(0, len(jobs), size)), {}
    gc.freeze()  # Or each process copies all of this one's memory when it first collects.
    context = multiprocessing.get_context("fork")
    while waiting or running:
        while waiting and len(running) < options.workers:
            (receiver, sender), at, own = context.Pipe(False), context.RawValue("q"), waiting.popleft()
            process = context.Process(target=_work, args=(readers, own, options, folder, at, sender), daemon=True)
            process.start()
            sender.close()
            running[receiver] = process, at, own
        for receiver in wait(list(running)):
            process, at, own = running.pop(receiver)
            try:
                yield from receiver.recv()
            except EOFError:
                process.join()
                is_hang = -process.exitcode in (signal.SIGVTALRM, signal.SIGALRM)
                yield Outcome(*own.pop(at.value), FAULT, "Hang" if is_hang else f"a crash with code {process.exitcode}")
                waiting.extend(filter(None, (own[: at.value], own[at.value :])))
            process.join()
            receiver.close()


def report(readers, outcomes, options):
    """Print the counts and one fault of each cause, save each input that failed, and return how many did."""
    counts, seconds, causes = defaultdict(Counter), Counter(), defaultdict(list)
    for outcome in outcomes:
        for name in (outcome.reader, "all"):
            counts[name][outcome.kind] += 1
            seconds[name] += outcome.seconds
        if outcome.kind == FAULT:
            options.failures.mkdir(parents=True, exist_ok=True)
            stem = f"{outcome.reader}-{options.seed}-{outcome.number}"
            path = options.failures / (stem + readers[outcome.reader].suffix)
            path.write_bytes(input_of(readers, outcome.reader, options.seed, outcome.number))
            if not causes[outcome.cause]:
                print(f"{path}: {outcome.cause}\n{outcome.details}", file=sys.stderr, flush=True)
            causes[outcome.cause].append(path)
    print(f"{'reader':16}{'inputs':>9}{RESULT:>9}{REFUSAL:>9}{FAULT:>9}{'ms each':>9}")
    for name in (name for name in [*readers, "all"] if name in counts):
        columns = [counts[name].total(), *(counts[name][kind] for kind in (RESULT, REFUSAL, FAULT))]
        print(f"{name:16}{''.join(f'{count:9}' for count in columns)}{1000 * seconds[name] / columns[0]:9.1f}")
    for cause, paths in causes.items():
        print(f"{len(paths)} x {cause}, such as {paths[0]}")
    return counts["all"][FAULT]


def parser():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--inputs", type=int, default=10_000, help="over all readers (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--reader", action="append", help="only this one; may be repeated")
    parser.add_argument("--skip", action="append", default=[], metavar="READER", help="not this one; may be repeated")
    parser.add_argument("--workers", type=int, default=1, help="processes (default: %(default)s)")
    parser.add_argument("--hang-s", type=float, default=5, help="CPU seconds for one input (default: %(default)s)")
    parser.add_argument("--memory-mb", type=int, default=2048, help="for one input (default: %(default)s)")
    parser.add_argument("--failures", type=Path, default=Path("build/fuzz"), help="folder (default: %(default)s)")
    return parser


def main():
    options = parser().parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    from fuzz_readers import all_readers

    with tempfile.TemporaryDirectory() as folder:
        readers = all_readers(Path(folder))
        if unknown := {*(options.reader or ()), *options.skip} - readers.keys():
            parser().error(f"there is no reader {min(unknown)}; they are {', '.join(readers)}")
        readers = {name: readers[name] for name in options.reader or readers if name not in options.skip}
        if not readers or options.workers < 1:
            parser().error("give at least one reader and one worker")
        return bool(report(readers, fuzz(readers, options, Path(folder)), options))


if __name__ == "__main__":
    sys.exit(main())
