"""How many cores this process may use."""

from __future__ import annotations

import os

CGROUPS, MEMBERSHIP = "/sys/fs/cgroup", "/proc/self/cgroup"


def _text(*parts: str) -> str:
    try:
        with open(os.path.join(*parts), "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _quotas() -> list[int]:
    """Those of this process's control group and of the groups above it, in whole cores."""
    found = []
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = path.strip("/").split("/")
        for depth in range(len(names) + 1):
            folder = os.path.join(CGROUPS, controllers, *names[:depth])
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            words = [word for name in files for word in _text(folder, name).split()]
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
                found.append(-(-int(words[0]) // int(words[1])))
    return found


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # It is OpenMP's variable, so what we cannot read is not ours to refuse.
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limits = [int(wanted)] if wanted.isdecimal() and int(wanted) else []
    return min([cores or 1, *limits, *_quotas()])
