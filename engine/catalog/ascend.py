"""Defines the Ascend presets, each by the figures that set its chip apart from its family."""

from typing import NamedTuple

from streamplan.catalog import ascend_families as families
from streamplan.catalog.ascend_families import MODEL, PLATFORM, Figures
from streamplan.catalog.fitted import fitted_figures
from streamplan.catalog.sheet import Figure, assumed, hardware_from_figures, published
from streamplan.models.hardware import Hardware


class Chip(NamedTuple):
    title: str
    family: Figures
    aic: int
    aiv: int
    mhz: int
    memory_gib: int | None = None
    vector_tflops: float | None = None
    """Where Huawei's model has a part with these cores and this clock."""
    vector_flops_per_cycle: int = 256


CHIPS = {
    "ascend-310": Chip("310", families.FAMILY_310, 2, 0, 680),
    "ascend-310b1": Chip("310B1", families.FAMILY_310B, 1, 1, 1224),
    "ascend-310b4": Chip("310B4", families.FAMILY_310B, 1, 1, 500),
    "ascend-310p1": Chip("310P1", families.FAMILY_310P, 10, 8, 1060),
    "ascend-310p3": Chip("310P3", families.FAMILY_310P3, 8, 7, 1060),
    "ascend-910a": Chip("910A", families.FAMILY_910A, 32, 0, 1000),
    "ascend-910b-gen1": Chip("910B of the first generation", families.FAMILY_910B_FIRST, 30, 0, 900),
    "ascend-910b1": Chip("910B1 (A2)", families.FAMILY_A2, 24, 48, 1850, 64),
    "ascend-910b2": Chip("910B2 (A2)", families.FAMILY_A2, 24, 48, 1800, 64, 22),
    "ascend-910b3": Chip("910B3 (A2)", families.FAMILY_A2, 20, 40, 1800, 64, 18),
    "ascend-910b4": Chip("910B4 (A2)", families.FAMILY_A2_32GB, 20, 40, 1500, 32, 16),
    "ascend-910-9362": Chip("910_9362 (A3, one die)", families.FAMILY_A3, 20, 40, 1500, 64),
    "ascend-910-9372": Chip("910_9372 (A3, one die)", families.FAMILY_A3, 20, 40, 1800, 64),
    "ascend-910-9381": Chip("910_9381 (A3, one die)", families.FAMILY_A3, 24, 48, 1800, 64),
    "ascend-910-9382": Chip("910_9382 (A3, one die)", families.FAMILY_A3, 24, 48, 1800, 64),
    "ascend-910-9391": Chip("910_9391 (A3, one die)", families.FAMILY_A3, 24, 48, 1850, 64),
    "ascend-910-9392": Chip("910_9392 (A3, one die)", families.FAMILY_A3, 24, 48, 1850, 64),
    "ascend-950pr-9579": Chip("950PR_9579", families.FAMILY_950, 28, 56, 1650, 128, 47, 512),
    "ascend-950pr-9589": Chip("950PR_9589", families.FAMILY_950_LARGER, 32, 64, 1650, 128, None, 512),
    "ascend-950pr-9599": Chip("950PR_9599", families.FAMILY_950_LARGER, 36, 72, 1800, 128, None, 512),
    "ascend-950dt": Chip("950DT of public profiles", families.FAMILY_950DT, 32, 64, 1650, None, None, 512),
    "ascend-950dt-9591": Chip("950DT_9591", families.FAMILY_950DT, 36, 72, 1800, 144, None, 512),
}


def supports_ge_option(name: str) -> bool | None:
    """Whether ATC's manual lists a preset's chip for GE's multi-stream option. None for any other hardware."""
    chip = CHIPS.get(name.removesuffix("-custom"))
    return None if chip is None else chip.family not in (families.FAMILY_310, families.FAMILY_310B)


def ascend(name: str) -> Hardware:
    chip = CHIPS[name]
    figures = {"resources.aic": published(chip.aic, PLATFORM)}
    if chip.aiv:
        figures["resources.aiv"] = published(chip.aiv, PLATFORM)
    figures |= families.COMMON | chip.family
    figures["resources.hbm"] = assumed(100, "memory bandwidth, in percent")
    if chip.memory_gib:
        figures["memory_bytes"] = published(chip.memory_gib * 2**30, f"{PLATFORM}: {chip.memory_gib} GiB")
    figures["roofline.matrix_tflops"] = published(
        round(chip.aic * chip.mhz * 8192 / 1e6, 1),
        f"inferred: {chip.aic} cube cores x {chip.mhz} MHz x 8192 fp16 operations a cycle",
    )
    figures["roofline.vector_tflops"] = _vector_tflops(chip)
    figures["roofline.cache_gb_s"] = assumed(round(chip.aic * chip.mhz * 0.128), "128 bytes a cycle for each AI core")
    relative = "ascend-910-9362" if chip.aiv else "ascend-910b-gen1"
    figures |= fitted_figures(name, "ascend-950dt" if name.startswith("ascend-950") else relative)
    cores = f"{chip.aic} AIC and {chip.aiv} AIV" if chip.aiv else f"{chip.aic} AI cores"
    return hardware_from_figures(name, f"Ascend {chip.title}: {cores} at {chip.mhz} MHz", figures)


def _vector_tflops(chip: Chip) -> Figure:
    if chip.vector_tflops:
        return published(chip.vector_tflops, f"inferred: {MODEL}, fp16, for the part with this matrix rate")
    cores, rate = chip.aiv or chip.aic, chip.vector_flops_per_cycle
    return assumed(
        round(cores * chip.mhz * rate / 1e6, 2), f"inferred: {cores} cores x {chip.mhz} MHz x {rate} operations a cycle"
    )
