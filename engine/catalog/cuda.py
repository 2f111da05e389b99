"""Defines the presets of NVIDIA GPUs, on which a kernel holds streaming multiprocessors, the pool `sm`."""

from typing import NamedTuple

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
    sending: tuple[float, float, float]
    """What NCCL achieves over NVLink: GB/s, latency in us and launch in us."""


GPUS = {
    "cuda-a100": Gpu("A100 SXM 80 GB", 108, 80, 312, 19.5, 2039, 300, (225, 7, 1.9)),
    "cuda-h100": Gpu("H100 SXM 80 GB", 132, 80, 989, 67, 3350, 450, (360, 3, 1.5)),
}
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
    rate_gb_s, latency_us, launch_us = gpu.sending
    rate = measured_by_others(rate_gb_s, f"{_NCCL}; NVLink's peak is {gpu.link_gb_s} GB/s each way")
    figures = {
        "resources.sm": published(gpu.sms, _SHEET),
        "resources.hbm": assumed(100, "memory bandwidth, in percent"),
        "event_latency_us": assumed(1.5, "an edge between two branches of a captured graph"),
        "event_wait_us": assumed(0.5, "the same"),
        "stream_overhead_us": assumed(1, "forking and joining one more branch"),
        **_EXECUTION,
        "memory_bytes": published(gpu.memory_gib * 2**30, _SHEET),
        "link.bandwidth_gb_s": rate,
        "link.latency_us": measured_by_others(latency_us, _NCCL),
        "link.launch_us": measured_by_others(launch_us, _NCCL),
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
    }
    return hardware_from_figures(name, f"NVIDIA {gpu.title}: {gpu.sms} SMs", figures)
