"""Counts the work of each task in a trace of `torch.profiler`, from the operator that launched it and its own name."""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from streamplan.costs.ops.collectives import collective, collective_named
from streamplan.costs.ops.families import UNKNOWN
from streamplan.costs.ops.tensors import Tensor, dtype_named
from streamplan.costs.ops.vectors import vector
from streamplan.importers.aten.call import tensors_in
from streamplan.importers.aten.work import aten_work
from streamplan.models.costs import Work
from streamplan.profiles.device.extension_work import extension_work
from streamplan.profiles.device.kineto import DeviceTask, HostCall, Trace
from streamplan.profiles.device.recorded_calls import MAX_ELEMENTS, recorded_arguments
from streamplan.profiles.device.tasks import COPY, FILL

TypedWork = tuple[str, Work | None]
"""The name of a task's operator, or else of its kernel, and its work."""
NEIGHBOURS = (8, 3, 1)
"""How many kernels on each side must have the same names, for a kernel with no launch to take another's work."""

_TO_LAYOUT = re.compile(r"nchwToNhwc|nhwcAddPadding|tensorTransform|convertTensor")
_FROM_LAYOUT = re.compile(r"nhwcToNchw")
_FINISHES = re.compile(r"split_?k_?reduce|ReduceSplitK|reduce_wgrad|splitkv_combine|dot_do_o|convert_dq", re.IGNORECASE)
_PREPARES = re.compile(r"compute\w*Offsets|InitKernel|init_\w*workspace|scalePacked|clear_dkv")
_STRIDED = re.compile(r"(?<!_)elementwise_kernel<|CatArrayBatchedCopy<")
_CHANNEL_TILE = re.compile(r"fprop_optimized_\w*?[0-9]+x[0-9]+_([0-9]{2})x")
_USES_TF32 = re.compile(r"tf32|tensorop_s1688|nvjet_sss")


def trace_work(trace: Trace) -> list[TypedWork]:
    """Return the type and the work of each of a trace's tasks. The work is None if the trace lacks its shapes."""
    found: list[TypedWork] = []
    launched: dict[int, tuple[HostCall, list[int]]] = {}
    transfers = [one for one in trace.annotations if one.name.startswith("nccl:")]
    for at, task in enumerate(trace.tasks):
        calls = trace.operators_of(task) if trace.on_device else [_own_call(task)]
        if task.kind.unit in (COPY, FILL):
            found.append(_move(task))
        elif task.kind.is_collective:
            found.append(_collective(task, [*calls, *_around(transfers, trace.launch_of(task))]))
        else:
            found.append((calls[-1].name if calls else _short_name(task.kind.name), None))
            if calls:
                launched.setdefault(id(calls[-1]), (calls[-1], []))[1].append(at)
    for call, rows in launched.values():
        for at, work in zip(rows, _kernels_work(call, [trace.tasks[at].kind.name for at in rows]), strict=True):
            found[at] = call.name, work
    _fill_in_unlaunched(trace, found)
    return found


def _own_call(task: DeviceTask) -> HostCall:
    return HostCall(task.kind.name, task.stream, task.start_ns, task.duration_ns, None, task.args)


def _short_name(kernel: str) -> str:
    """Drop the namespaces, the template's arguments and the parameters of a kernel's name."""
    plain = re.split(r"[<(]", kernel.removeprefix("void ").replace("(anonymous namespace)::", ""), maxsplit=1)[0]
    return plain.rpartition("::")[2].strip() or kernel


def _move(task: DeviceTask) -> TypedWork:
    """Count a fill or a copy by its bytes. The link to the host or to a peer is no part of the cost model."""
    name, data = task.kind.name.partition(" (")[0], Tensor((task.kind.moved_bytes,), "int8")
    if not data.elements or (task.kind.unit == COPY and "DtoD" not in name):
        return name, None
    return name, vector("fill", [], [data]) if task.kind.unit == FILL else vector("copy", [data], [data])


def _around(calls: Sequence[HostCall], launch: HostCall | None) -> list[HostCall]:
    at = bisect_right(calls, launch.start_ns, key=lambda call: call.start_ns) if launch else 0
    return [call for call in calls[max(0, at - 1) : at] if launch and launch.start_ns <= call.end_ns]


def _collective(task: DeviceTask, calls: Sequence[HostCall]) -> TypedWork:
    """Count a kernel of NCCL. Newer traces state its message, and older ones have the shape of its annotation."""
    for args in (task.args, *(call.args for call in calls)):
        size, ranks, dtype = args.get("In msg nelems"), args.get("Group size"), dtype_named(str(args.get("dtype")))
        if isinstance(size, int) and 0 <= size <= MAX_ELEMENTS and dtype:
            family = collective_named(str(args.get("Collective name", task.kind.name)))
            known = ranks if isinstance(ranks, int) and 0 < ranks < 2**31 else None
            return f"nccl:{family}", collective(family, [Tensor((size,), dtype)], known)
    named = [call for call in calls if call.name.startswith("nccl:")]
    family = collective_named(named[0].name if named else _short_name(task.kind.name))
    sent = list(tensors_in(recorded_arguments(named[0].args, "") or ())) if named else []
    return f"nccl:{family}", collective(family, sent) if sent else None


def _kernels_work(call: HostCall, kernels: Sequence[str]) -> list[Work | None]:
    """Divide a call's work among its kernels, so that none is counted twice. Those that only assist get their own."""
    arguments = recorded_arguments(call.args, kernels[0])
    tensors = list(tensors_in(arguments or ()))
    if not arguments or not tensors:
        return [None] * len(kernels)
    work = extension_work(call.name, tensors) or aten_work(call.name, arguments)
    if work.kind not in ("matrix", "vector") or _is_guess(work, call, kernels):
        return [None] * len(kernels)
    work = _with_padded_channels(work, tensors, kernels)
    assisting = list(_assisting_work(work, tensors, kernels))
    shares = assisting.count(None)
    return [own or _share(work, shares, kernel) for own, kernel in zip(assisting, kernels, strict=True)]


def _is_guess(work: Work, call: HostCall, kernels: Sequence[str]) -> bool:
    """Whether the count rests on a stride that was not recorded, or on an op that may do anything with its tensors."""
    if work.family == UNKNOWN:
        return len(kernels) > 1 or "elementwise_kernel" not in kernels[0] or "index" in kernels[0]
    slides = work.family in ("conv", "depthwise_conv", "pool") and "backward" not in call.name
    return slides and "Concrete Inputs" not in call.args


def _with_padded_channels(work: Work, tensors: Sequence[Tensor], kernels: Sequence[str]) -> Work:
    """Count the zeros of a convolution whose kernel takes a whole tile of channels at each place of the window."""
    tile = next((int(found[1]) for kernel in kernels if (found := _CHANNEL_TILE.search(kernel))), 0)
    if work.family != "conv" or not 0 < (channels := tensors[1].shape[1]) < tile:
        return work
    return replace(work, flops=work.flops * tile // channels, dims=(*work.dims[:3], work.dims[3] * tile // channels))


def _share(work: Work, shares: int, kernel: str) -> Work:
    is_strided = work.family in ("elementwise", "activation", "copy", "cast", UNKNOWN) and _STRIDED.search(kernel)
    return replace(
        work,
        flops=work.flops // shares,
        moved_bytes=work.moved_bytes // shares,
        float_bytes=work.float_bytes // shares,
        family="strided" if is_strided else work.family,
        dtype="tf32" if work.dtype == "fp32" and _USES_TF32.search(kernel) else work.dtype,
    )


def _assisting_work(work: Work, tensors: Sequence[Tensor], kernels: Sequence[str]) -> Iterator[Work | None]:
    """Yield the work of each kernel that changes a layout, adds up partial results or prepares; None for any other."""
    is_main = [
        not any(one.search(kernel) for one in (_TO_LAYOUT, _FROM_LAYOUT, _FINISHES, _PREPARES)) for kernel in kernels
    ]
    upcoming = iter([kernel for kernel, main in zip(kernels, is_main, strict=True) if main])
    previous, following, converted = "", next(upcoming, ""), 0
    for kernel, main in zip(kernels, is_main, strict=True):
        if main:
            previous, following, converted = kernel, next(upcoming, ""), 0
            yield None
        elif _PREPARES.search(kernel):
            yield vector("fill", [], [Tensor(())])
        elif _TO_LAYOUT.search(kernel):
            operand, converted = _operands(work, tensors, following or previous)[converted % 2], converted + 1
            yield vector("transpose", [operand], [operand])
        else:
            result = _operands(work, tensors, f"{previous} {kernel}")[2]
            yield vector("transpose" if _FROM_LAYOUT.search(kernel) else "elementwise", [result], [result])


def _operands(work: Work, tensors: Sequence[Tensor], kernel: str) -> Sequence[Tensor]:
    """Return the two operands and the result of one of a call's main kernels."""
    first = tensors[0]
    if work.kind != "matrix" or len(work.dims) != 4 or len(tensors) < 2:
        return first, first, first
    if "conv" in str(work.family) and len(tensors) > 2 and len(tensors[2].shape) > 2:
        grad, image, weight = tensors[:3]
        return (image, grad, weight) if "wgrad" in kernel.lower() else (grad, weight, image)
    return first, tensors[1], Tensor((math.prod(work.dims[:2]), work.dims[2]), first.dtype)


def _fill_in_unlaunched(trace: Trace, found: list[TypedWork]) -> None:
    """Give each kernel that was launched before the trace began the work of a later run among the same neighbours."""
    streams: dict[tuple[str, str], list[int]] = defaultdict(list)
    for at, task in enumerate(trace.tasks):
        if trace.on_device and task.kind.unit not in (COPY, FILL):
            streams[task.device, task.stream].append(at)
    for rows in streams.values():
        names = [trace.tasks[at].kind.name for at in rows]
        missing = {place for place, at in enumerate(rows) if not trace.launch_of(trace.tasks[at]) and not found[at][1]}
        known = [place for place, at in enumerate(rows) if found[at][1]]
        for reach in NEIGHBOURS:
            runs: dict[tuple[str, ...], Counter[TypedWork]] = defaultdict(Counter)
            for place in known if missing else ():
                runs[_around_name(names, place, reach)][found[rows[place]]] += 1
            for place in list(missing):
                if seen := runs.get(_around_name(names, place, reach)):
                    found[rows[place]] = seen.most_common(1)[0][0]
                    missing.remove(place)


def _around_name(names: Sequence[str], place: int, reach: int) -> tuple[str, ...]:
    return *names[max(0, place - reach) : place], "", *names[place : place + reach + 1]
