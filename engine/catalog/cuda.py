"""Defines the presets of NVIDIA GPUs, on which a kernel holds streaming multiprocessors, the pool `sm`."""

from collections.abc import Mapping
from typing import NamedTuple

from streamplan.catalog.fitted import fitted_figures
from streamplan.catalog.sheet import assumed, hardware_from_figures, measured_by_others, published
from streamplan.models.hardware import Hardware


class Gpu(NamedTuple):
    title: str
    sms: int
    memory_gib: int
    matrix_tflops: float
    vector_tflops: float
    memory_gb_s: float
    link_gb_s: float
    """NVLink's peak in one direction."""
    cache_mib: int
    matrix_types: Mapping[str, float]
    """The peak TFLOPS of the types that differ from fp16."""
    relative: str = "cuda-h100"
    """Whose measurements stand in for those that it lacks."""

    @property
    def achieved_share(self) -> float:
        """The share of NVLink's peak that NCCL achieves."""
        return _SENDING[self.relative][0] / GPUS[self.relative].link_gb_s


_VOLTA = {"fp64": 7.8, "fp32": 15.7, "int8": 62.8}
_AMPERE = {"fp64": 19.5, "fp32": 19.5, "tf32": 156, "int8": 624, "int4": 1248}
_HOPPER = {"fp64": 67, "fp32": 67, "tf32": 494.5, "fp8": 1978, "int8": 1978}
_BLACKWELL = {"fp64": 37, "fp32": 75, "tf32": 1125, "fp8": 4500, "int8": 4500, "fp4": 9000}
GPUS = {
    "cuda-v100": Gpu("V100 SXM2 32 GB", 80, 32, 125, 15.7, 900, 150, 6, _VOLTA, "cuda-a100"),
    "cuda-a100": Gpu("A100 SXM 80 GB", 108, 80, 312, 19.5, 2039, 300, 40, _AMPERE, "cuda-a100"),
    "cuda-h100": Gpu("H100 SXM 80 GB", 132, 80, 989, 67, 3350, 450, 50, _HOPPER),
    "cuda-h800": Gpu("H800 SXM 80 GB", 132, 80, 989, 67, 3350, 200, 50, _HOPPER | {"fp64": 1}),
    "cuda-h200": Gpu("H200 SXM 141 GB", 132, 140, 989, 67, 4800, 450, 50, _HOPPER),
    "cuda-b200": Gpu("B200 SXM 180 GB", 148, 179, 2250, 75, 7700, 900, 126, _BLACKWELL),
}
_SENDING = {"cuda-a100": (225, 7, 1.9), "cuda-h100": (360, 3, 1.5)}
"""What NCCL achieves over NVLink: GB/s, latency in us and launch in us."""
_SHEET = "NVIDIA's figures for the part"
_NCCL = "inferred: fitted to aiconfigurator's times of NCCL's all-reduce among 2, 4 and 8 of them"
_TRACES = "inferred: fitted to public traces of V100, A100, H100, H800 and B200, by scripts/benchmark_replay.py"
_EXECUTION = {
    "kernel_gap_us": measured_by_others(1.5, _TRACES),
    "launch_us": measured_by_others(11, f"{_TRACES}; eager PyTorch at its quickest"),
    "captured": assumed(True, "plans are applied as captured graphs"),
    "overlap_slowdown": measured_by_others(0.16, "the median for two workloads on separate SMs of an A100"),
    "shared_pools": measured_by_others(["sm"], "in public traces, large kernels start beside communication kernels"),
}


def cuda(name: str) -> Hardware:
    gpu = GPUS[name]
    _, latency_us, launch_us = _SENDING[gpu.relative]
    sent, note = (measured_by_others, _NCCL) if name in _SENDING else (assumed, f"in proportion to {gpu.relative}")
    rate = sent(round(gpu.link_gb_s * gpu.achieved_share), f"{note}; NVLink's peak is {gpu.link_gb_s} GB/s each way")
    types = {dtype: round(tflops / gpu.matrix_tflops, 4) for dtype, tflops in gpu.matrix_types.items()}
    figures = {
        "resources.sm": published(gpu.sms, _SHEET),
        "resources.hbm": assumed(100, "memory bandwidth, in percent"),
        "event_latency_us": assumed(1.5, "an edge between two branches of a captured graph"),
        "event_wait_us": assumed(0.5, "the same"),
        "stream_overhead_us": assumed(1, "forking and joining one more branch"),
        **_EXECUTION,
        "memory_bytes": published(gpu.memory_gib * 2**30, _SHEET),
        "link.bandwidth_gb_s": rate,
        "link.latency_us": sent(latency_us, note),
        "link.launch_us": sent(launch_us, note),
        "channels.port.bandwidth_gb_s": rate,
        "link.exclusive": assumed(True, "one copy at a time on a link"),
        "link.overlap": assumed(True, "copy engines run beside kernels"),
        "roofline.matrix_tflops": published(gpu.matrix_tflops, f"{_SHEET}: dense fp16 on tensor cores"),
        "roofline.vector_tflops": published(gpu.vector_tflops, f"{_SHEET}: fp32"),
        "roofline.memory_gb_s": published(gpu.memory_gb_s, _SHEET),
        "roofline.precision": assumed("fp16", "models are usually served in a 16-bit type"),
        "roofline.matrix_pool": assumed("sm", "all work runs on the same multiprocessors"),
        "roofline.vector_pool": assumed("sm", "all work runs on the same multiprocessors"),
        "roofline.compute_efficiency": assumed(0.7, "a tuned kernel library"),
        "roofline.memory_efficiency": assumed(0.8, "mostly sequential access"),
        "roofline.matrix_fixed_us": assumed(4, "the shortest such kernel in a captured graph"),
        "roofline.vector_fixed_us": assumed(2, "the same"),
        "roofline.communication_fixed_us": assumed(10, "a small collective"),
        "roofline.matrix_types": published(types, f"inferred: {_SHEET}, dense"),
        "roofline.vector_types": published({"fp64": 0.5}, f"inferred: {_SHEET}"),
        "roofline.cache_bytes": published(gpu.cache_mib * 2**20, f"{_SHEET}: L2"),
        "roofline.cache_gb_s": assumed(2 * gpu.memory_gb_s, "twice the memory's"),
        **fitted_figures(name, gpu.relative),
    }
    return hardware_from_figures(name, f"NVIDIA {gpu.title}: {gpu.sms} SMs", figures)
