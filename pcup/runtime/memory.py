"""How much memory this process may use: the machine's, or less in a container."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# For cgroups v2 and v1: the files of the limit and of what is in use, and the line of memory.stat for idle file cache.
_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def total_memory() -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _cgroup_limits())])


def available_memory() -> int:
    return min([psutil.virtual_memory().available, *(limit - used for limit, used in _cgroup_limits())])


def _cgroup_limits() -> Iterator[tuple[int, int]]:
    """The limit and the use of this process's control group on Linux, and of each group above it."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in _FILES:
            continue
        limit, used, cache = _FILES[controller]
        for level in (Path(group), *Path(group).parents):
            folder = CGROUPS / controller / level.relative_to("/")
            with suppress(OSError, ValueError):  # a container sees only its own group, and "max" is no limit
                stats = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                yield int((folder / limit).read_text()), int((folder / used).read_text()) - int(stats.get(cache, 0))
