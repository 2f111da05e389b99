"""Defines the CPU preset, on which a stream is one thread."""

from streamplan.catalog.sheet import assumed, hardware_from_figures, measured_by_others
from streamplan.models.hardware import Hardware

DEFAULT_CORES = 4


def cpu(cores: int | None = None) -> Hardware:
    note = "a small machine; write cpu:N for N cores" if cores is None else "as given in the name"
    name, cores = ("cpu", DEFAULT_CORES) if cores is None else (f"cpu:{cores}", cores)
    per_core = "for each core: fp32 with AVX2 at about 3 GHz"
    figures = {
        "resources.cpu": assumed(cores, note),
        "event_latency_us": measured_by_others(13, "waking a Python thread through an event, on a two-core machine"),
        "event_wait_us": measured_by_others(37, "within the 30-55 us that one more ONNX Runtime session call cost"),
        "stream_overhead_us": assumed(13, "one more thread to wake at the start of a run"),
        "roofline.matrix_tflops": assumed(cores * 96 / 1000, f"0.096 {per_core}"),
        "roofline.vector_tflops": assumed(cores * 12 / 1000, f"0.012 {per_core}"),
        "roofline.memory_gb_s": assumed(cores * 12, "12 for each core"),
        "roofline.precision": assumed("fp32", "most CPUs have no faster floating-point type"),
        "roofline.matrix_pool": assumed("cpu", "all work runs on the same cores"),
        "roofline.vector_pool": assumed("cpu", "all work runs on the same cores"),
        "roofline.compute_efficiency": assumed(0.6, "a tuned kernel library"),
        "roofline.memory_efficiency": assumed(0.8, "mostly sequential access"),
        "roofline.matrix_fixed_us": assumed(5, "dispatch and packing"),
        "roofline.vector_fixed_us": assumed(2, "dispatch"),
        "roofline.communication_fixed_us": assumed(10, "a hand-over in shared memory"),
        "roofline.max_cores_per_op": assumed(1, "a stream is one thread"),
    }
    return hardware_from_figures(name, f"CPU with {cores} core{'s' * (cores > 1)}, one thread a stream", figures)
