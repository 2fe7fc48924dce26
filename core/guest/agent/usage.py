"""A microVM's use of CPU, memory and disk, as its own kernel counts it."""

import os

_TICKS_PER_SECOND = 100


def usage() -> dict[str, float]:
    with open("/proc/stat") as file:
        user, nice, system, _idle, _waiting, irq, soft_irq = map(int, file.readline().split()[1:8])
    with open("/proc/meminfo") as file:
        memory = {name: int(size) * 1024 for name, size, *_unit in map(str.split, file)}
    disk = os.statvfs("/")
    return {
        "cpu_seconds": (user + nice + system + irq + soft_irq) / _TICKS_PER_SECOND,
        "memory_used": memory["MemTotal:"] - memory["MemAvailable:"],
        "memory_cache": memory["Cached:"],
        "memory_total": memory["MemTotal:"],
        "unflushed": memory["Dirty:"] + memory["Writeback:"],
        "disk_used": (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
        "disk_total": disk.f_blocks * disk.f_frsize,
    }
