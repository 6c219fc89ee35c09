"""NVIDIA devices to plan for, and a layer that suits their matrix units."""

from tuner.devices.device import Device

LAYER = {"n": 8, "c": 64, "h": 28, "w": 28, "k": 64, "r": 3, "s": 3, "pad": 1}


def nvidia(architecture):
    limits = {"max_work_group_size": 1024, "max_work_item_sizes": (1024, 1024, 64)}
    limits |= {"local_mem_bytes": 49152, "abilities": ("ptx",)}
    return Device("NVIDIA", "Any", architecture, "NVIDIA", 108, **limits)


AMPERE = nvidia("SM8.0")


def names(space):
    return {grid.algorithm.name for grid in space.grids}
