"""Chooses the transfers to compress, by estimates with one stream on each device. The simulator scores them later."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from streamplan.models.graph import Graph
from streamplan.transforms.compression.transfers import PayloadTransfer

Choice = frozenset[PayloadTransfer]
MAX_CRITICAL_ROUNDS = 8


def for_latency(
    graph: Graph,
    transfers: Sequence[PayloadTransfer],
    order: Sequence[int],
    device: Sequence[int],
    duration_ns: Sequence[int],
) -> Iterator[Choice]:
    """Yield the sets that shorten the estimated makespan, best first.

    The candidates are the transfers on the critical path, all that gain alone, and all that gain if codecs run while
    links are busy.
    """
    hopeful = frozenset(
        transfer for transfer in transfers if transfer.saved_ns > max(transfer.encode_ns, transfer.decode_ns)
    )
    alone = frozenset(transfer for transfer in hopeful if transfer.saved_ns > transfer.encode_ns + transfer.decode_ns)
    if not hopeful:
        return
    chosen: Choice = frozenset()
    tried: dict[Choice, int] = {}
    while chosen not in tried and len(tried) <= MAX_CRITICAL_ROUNDS:
        tried[chosen], critical = _critical_transfers(graph, transfers, order, device, duration_ns, chosen)
        chosen |= (critical & alone) - chosen or critical & hopeful
    candidates = [min(tried, key=tried.__getitem__), alone, hopeful]
    for choice in (alone, hopeful):
        tried[choice] = _critical_transfers(graph, transfers, order, device, duration_ns, choice)[0]
    yield from sorted((one for one in candidates if tried[one] < tried[frozenset()]), key=tried.__getitem__)


def _critical_transfers(
    graph: Graph,
    transfers: Sequence[PayloadTransfer],
    order: Sequence[int],
    device: Sequence[int],
    duration_ns: Sequence[int],
    chosen: Choice,
) -> tuple[int, set[PayloadTransfer]]:
    """Return the makespan with the chosen transfers compressed, and the transfers on a critical path."""
    position = {op: at for at, op in enumerate(order)}
    sends: dict[int, list[PayloadTransfer]] = defaultdict(list)
    receives: dict[int, list[PayloadTransfer]] = defaultdict(list)
    reader = {
        transfer: min(position[graph.dependencies[edge].target] for edge in transfer.edges) for transfer in transfers
    }
    for transfer in sorted(transfers, key=reader.__getitem__):
        sends[transfer.source].append(transfer)
        receives[order[reader[transfer]]].append(transfer)
    # A moment is a time, and the last transfer on the path that leads to it.
    free: dict[Hashable, tuple[int, PayloadTransfer | None]] = defaultdict(lambda: (0, None))
    arrival_ns: dict[PayloadTransfer, int] = {}
    cause: dict[PayloadTransfer, PayloadTransfer | None] = {}
    for op in order:
        now_ns, last = free[device[op]]
        for transfer in sorted(receives[op], key=arrival_ns.__getitem__):
            if arrival_ns[transfer] > now_ns:
                now_ns, last = arrival_ns[transfer], transfer
            now_ns += transfer.decode_ns if transfer in chosen else 0
        now_ns += duration_ns[op]
        made_ns, encoded_ns = now_ns, dict[Hashable, int]()
        for transfer in sends[op]:
            if transfer in chosen and transfer.payload not in encoded_ns:
                now_ns = encoded_ns[transfer.payload] = now_ns + transfer.encode_ns
            start_ns, cause[transfer] = encoded_ns[transfer.payload] if transfer in chosen else made_ns, last
            if transfer.link.exclusive and free[transfer.sender, transfer.receiver][0] > start_ns:
                start_ns, cause[transfer] = free[transfer.sender, transfer.receiver]
            arrival_ns[transfer] = start_ns + (transfer.packed_ns if transfer in chosen else transfer.plain_ns)
            free[transfer.sender, transfer.receiver] = arrival_ns[transfer], transfer
        free[device[op]] = now_ns, last
    makespan_ns, last = max((free[own] for own in set(device)), key=lambda moment: moment[0])
    critical = set()
    while last:
        critical.add(last)
        last = cause[last]
    return makespan_ns, critical


def for_throughput(
    transfers: Sequence[PayloadTransfer], device: Sequence[int], duration_ns: Sequence[int]
) -> Iterator[Choice]:
    """Relieve the busiest link or device, largest transfer first, for as long as that loads no other as much."""
    load, relief = _loads(transfers, device, duration_ns)
    siblings: dict[Hashable, list[PayloadTransfer]] = defaultdict(list)
    for transfer in transfers:
        siblings[transfer.payload] += [] if transfer.link.overlap else [transfer]
    chosen: dict[PayloadTransfer, None] = {}
    encoded: set[Hashable] = set()
    best_ns, best_count = max(load.values(), default=0), 0
    while load and relief[busiest := max(load, key=load.__getitem__)]:
        if (transfer := relief[busiest].pop()) in chosen:
            continue
        # A sender that stages a payload gains only if it stages the packed one alone.
        together = [transfer] if transfer.link.overlap else siblings[transfer.payload]
        change: Counter[Hashable] = Counter({transfer.sender: 0 if transfer.payload in encoded else transfer.encode_ns})
        for one in together:
            change[one.receiver] += one.decode_ns
            for carrier in _carriers(one):
                change[carrier] -= 0 if carrier == one.sender and one is not transfer else one.saved_ns
        if all(load[at] + more_ns < load[busiest] for at, more_ns in change.items() if more_ns > 0 or at == busiest):
            load.update(change)
            chosen.update(dict.fromkeys(together))
            encoded.add(transfer.payload)
            if max(load.values()) < best_ns:
                best_ns, best_count = max(load.values()), len(chosen)
    yield frozenset(list(chosen)[:best_count])


def _loads(
    transfers: Sequence[PayloadTransfer], device: Sequence[int], duration_ns: Sequence[int]
) -> tuple[Counter[Hashable], dict[Hashable, list[PayloadTransfer]]]:
    """Return the uncompressed load of each device and link, and its transfers with the largest saving last."""
    load: Counter[Hashable] = Counter()
    for own, busy_ns in zip(device, duration_ns, strict=True):
        load[own] += busy_ns
    relief: dict[Hashable, list[PayloadTransfer]] = defaultdict(list)
    staged: set[Hashable] = set()
    for transfer in sorted(transfers, key=lambda transfer: transfer.saved_ns):
        for carrier in _carriers(transfer):
            relief[carrier].append(transfer)
            load[carrier] += 0 if carrier == transfer.sender and transfer.payload in staged else transfer.plain_ns
        staged.add(transfer.payload)
    return load, relief


def _carriers(transfer: PayloadTransfer) -> list[Hashable]:
    """List the devices, or the link, that a transfer loads."""
    if not transfer.link.overlap:
        return [transfer.sender, transfer.receiver]
    return [(transfer.sender, transfer.receiver)] if transfer.link.exclusive else []
