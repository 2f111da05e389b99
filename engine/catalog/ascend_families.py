"""Lists the figures that the Ascend chips of one family share, each with its source."""

from streamplan.catalog.sheet import Figure, assumed, measured_by_others, published

PLATFORM = "CANN's platform configuration files"
MODEL = "Huawei's msmodeling"
_UNCONFIRMED = f"a modelling value in {MODEL}, which marks it unconfirmed"
_LIMITS = "CANN runtime API reference"
_OVERHEAD = assumed(1, "no public figure")

Figures = dict[str, Figure]


def _borrowed(figures: Figures, donor: str) -> Figures:
    return {path: assumed(value, f"no public figure; taken from {donor}") for path, (value, _) in figures.items()}


def _limits(streams: int, events: int) -> Figures:
    general = f"{_LIMITS}, its figure for all other models"
    return {
        "max_streams": published(streams, _LIMITS),
        "max_events": published(events, general if events == 65536 else _LIMITS),
    }


def achieved(peak_gb_s: float, what: str) -> Figure:
    """Return the share of a link's peak that Huawei's model takes A2 and A3 to reach."""
    return assumed(round(0.7 * peak_gb_s, 1), f"inferred: {MODEL} gives {what}, and an unconfirmed efficiency of 0.7")


def _link(bandwidth: Figure, latency: Figure, port: Figure | None = None) -> Figures:
    """Describe the link between two chips. Without a `port`, all of a chip's links share the bandwidth of one."""
    return {
        "channels.port.bandwidth_gb_s": port or bandwidth,
        "link.launch_us": assumed(1.9, "no public figure; taken from NCCL on the A100"),
        "link.bandwidth_gb_s": bandwidth,
        "link.latency_us": latency,
        "link.exclusive": assumed(True, "transfers in one direction take turns"),
        "link.overlap": assumed(True, "DMA engines run beside compute"),
    }


def _cache(mib: int) -> Figures:
    return {"roofline.cache_bytes": assumed(mib * 2**20, "second-hand: the L2 cache of the family's usual part")}


def _matrix_types(**multiples: float) -> Figures:
    return {"roofline.matrix_types": assumed(multiples, "second-hand: the cube's rates for each type")}


def _ai_cpus(count: int) -> Figures:
    return {"resources.aicpu": published(count, PLATFORM)}


_TRACES = "a share of the 0.54 us median hand-over in public traces of a 24/48-core chip (24 samples, eager mode)"
_FAST_SYNC = {
    "event_latency_us": measured_by_others(0.15, f"inferred: {_TRACES}"),
    "event_wait_us": measured_by_others(0.4, f"inferred: {_TRACES}"),
    "stream_overhead_us": _OVERHEAD,
}
_SLOW_SYNC = {
    "event_latency_us": measured_by_others(
        51.62, "inferred: the 52 us median hand-over in public 910A traces (40 samples, 33-64 us), less the wait"
    ),
    "event_wait_us": measured_by_others(0.38, "median gap across a satisfied wait in public 910A traces (40 samples)"),
    "stream_overhead_us": _OVERHEAD,
}
_LIKE_A2 = _borrowed(_FAST_SYNC, "the 910B2")
_LIKE_910A = _borrowed(_SLOW_SYNC, "the 910A")
_PCIE = _link(assumed(16, "through the host over PCIe"), assumed(10, "through the host over PCIe"))
_MESH = _link(
    achieved(28, "196 GB/s a device in a mesh of 8, or 28 a pair"),
    assumed(0.5, _UNCONFIRMED),
    achieved(196, "196 GB/s a device"),
)
_ONE_POOL = {"roofline.vector_pool": published("aic", f"{PLATFORM}: vector work runs on the AI cores")}
_SECOND_HAND = "second-hand, from fastllm's Ascend notes"

COMMON: Figures = {
    "roofline.matrix_pool": published("aic", f"{PLATFORM}: matrix work runs on the cube cores"),
    "roofline.vector_pool": published("aiv", f"{PLATFORM}: the chip has vector cores"),
    "roofline.precision": published("fp16", "ATC's manual: its default precision mode"),
    "roofline.compute_efficiency": assumed(0.7, _UNCONFIRMED),
    "roofline.memory_efficiency": assumed(0.6, _UNCONFIRMED),
    "roofline.vector_types": assumed({"fp32": 0.5}, "a vector instruction takes a fixed number of bytes"),
    **_matrix_types(int8=2),
    "roofline.matrix_fixed_us": assumed(5, _UNCONFIRMED),
    "roofline.vector_fixed_us": assumed(2, _UNCONFIRMED),
    "roofline.communication_fixed_us": assumed(10, _UNCONFIRMED),
}

FAMILY_310 = {
    **_ai_cpus(4),
    **_LIKE_910A,
    **_PCIE,
    **_ONE_POOL,
    **_cache(8),
    "memory_bytes": assumed(8 * 10**9, _SECOND_HAND),
    "roofline.memory_gb_s": assumed(51.2, _SECOND_HAND),
}
FAMILY_310B = {
    **_LIKE_A2,
    **_limits(512, 65536),
    **_PCIE,
    **_cache(4),
    "roofline.memory_gb_s": assumed(51.2, "no public figure; taken from the 310"),
}
FAMILY_310P = {
    **_LIKE_A2,
    **_limits(1024, 1023),
    **_PCIE,
    **_cache(16),
    "memory_bytes": published(24 * 10**9, f"{PLATFORM}: 24 GB"),
    "roofline.memory_gb_s": assumed(204.8, _SECOND_HAND),
}
FAMILY_310P3 = FAMILY_310P | _ai_cpus(7)
FAMILY_910A = {
    **_ai_cpus(4),
    **_SLOW_SYNC,
    **_limits(2048, 65535),
    **_borrowed(_MESH, "the 910B2"),
    **_ONE_POOL,
    **_cache(32),
    "memory_bytes": assumed(32 * 10**9, _SECOND_HAND),
    "roofline.memory_gb_s": assumed(1000, "no public figure; typical of HBM2"),
}
FAMILY_910B_FIRST = _borrowed(FAMILY_910A, "the 910A") | _ONE_POOL
_SPLIT_CORE = {
    **_ai_cpus(6),
    **_FAST_SYNC,
    **_limits(1984, 65536),
    **_cache(192),
    **_matrix_types(fp32=0.25, tf32=0.5, int8=2, int4=4),
    "roofline.memory_gb_s": published(1759, f"{MODEL}: 1.6 TiB/s with 64 GB"),
}
FAMILY_A2 = _SPLIT_CORE | _MESH
FAMILY_A2_32GB = FAMILY_A2 | _cache(96) | {"roofline.memory_gb_s": published(880, f"{MODEL}: 0.8 TiB/s with 32 GB")}
FAMILY_A3 = _SPLIT_CORE | _link(achieved(196, "196 GB/s through the switch"), assumed(0.5, _UNCONFIRMED))
FAMILY_950 = {
    **_LIKE_A2,
    **_limits(1984, 65536),
    **_link(
        published(53, f"{MODEL}: each of an Atlas 350's three links"),
        assumed(1.5, _UNCONFIRMED),
        published(159, f"inferred: {MODEL} gives an Atlas 350 three links of 53 GB/s"),
    ),
    **_cache(128),
    **_matrix_types(fp32=0.0625, tf32=0.5, int8=2, fp8=2, fp4=4),
    "roofline.memory_gb_s": published(1539, f"inferred: {MODEL} gives 1.4 TiB/s for the Atlas 350, a 28-core 950PR"),
}
FAMILY_950_LARGER = FAMILY_950 | _borrowed(
    {path: figure for path, figure in FAMILY_950.items() if path.endswith("_gb_s")}, "the 950PR_9579"
)
FAMILY_950DT = FAMILY_950_LARGER | {
    "roofline.memory_gb_s": assumed(4000, "second-hand: as announced; public profiles reach 3.4 TB/s")
}
