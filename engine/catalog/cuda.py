"""Defines the presets of NVIDIA GPUs, on which a kernel holds streaming multiprocessors, the pool `sm`."""

from typing import NamedTuple

from streamplan.catalog.sheet import assumed, hardware_from_figures, published
from streamplan.models.hardware import Hardware


class Gpu(NamedTuple):
    title: str
    sms: int
    memory_gib: int
    matrix_tflops: float
    vector_tflops: float
    memory_gb_s: float
    link_gb_s: float


GPUS = {
    "cuda-a100": Gpu("A100 SXM 80 GB", 108, 80, 312, 19.5, 2039, 300),
    "cuda-h100": Gpu("H100 SXM 80 GB", 132, 80, 989, 67, 3350, 450),
}
_SHEET = "NVIDIA's figures for the part"


def cuda(name: str) -> Hardware:
    gpu = GPUS[name]
    figures = {
        "resources.sm": published(gpu.sms, _SHEET),
        "resources.hbm": assumed(100, "memory bandwidth, in percent"),
        "event_latency_us": assumed(1.5, "an edge between two branches of a captured graph"),
        "event_wait_us": assumed(0.5, "the same"),
        "stream_overhead_us": assumed(1, "forking and joining one more branch"),
        "memory_bytes": published(gpu.memory_gib * 2**30, _SHEET),
        "link.bandwidth_gb_s": published(gpu.link_gb_s, f"inferred: {_SHEET}, half of NVLink's two-way total"),
        "link.latency_us": assumed(2, "a peer copy"),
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
