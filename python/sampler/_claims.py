"""Keeps processes with the same `output=`, as a job's ranks, from replacing one another's files.

A run claims its outputs as it starts, with a lock on a hidden file beside each. That works across
containers, and across machines that share the folder. The first to come gets the names that it
asked for, and the others add their pids.
"""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
import stat
import sys
import time
from pathlib import Path

from ._binary import log
from ._options import with_suffix

# A forked child belongs to the same job.
_FIRST_PID = os.getpid()
# By path, the inode and the time of each file as this process last wrote it.
_written: dict[str, tuple[int, int]] = {}


class Claim:
    """The files that one run may write, until `release`."""

    def __init__(self, wanted: list[str]) -> None:
        #: By the path of each lock file, its descriptor.
        self.locks: dict[str, int] = {}
        self.paths = wanted
        pid = os.getpid()
        suffixes = itertools.chain([f"{pid}"], (f"{pid}_{count}" for count in itertools.count(2)))
        while not all(map(self._take, self.paths)):
            self.release()
            suffix = next(suffixes)
            self.paths = [with_suffix(path, suffix) for path in wanted]
        if self.paths != wanted:
            message = "sampler: another profiler writes %s, so this one writes %s"
            log.warning(message, " and ".join(wanted), " and ".join(self.paths))

    def release(self) -> None:
        for path in self.locks:
            with contextlib.suppress(OSError):
                os.unlink(path)
        self.disown()

    def disown(self) -> None:
        """After a fork, leaves the files to the parent."""
        while self.locks:
            os.close(self.locks.popitem()[1])

    def _take(self, path: str) -> bool:
        # The second look is for a holder that wrote its file in between.
        return not _is_anothers(path) and self._lock(path) and not _is_anothers(path)

    def _lock(self, path: str) -> bool:
        folder, name = os.path.split(os.path.realpath(path))
        lock = os.path.join(folder, f".{name}.lock")
        if lock in self.locks or (os.path.exists(path) and not os.path.isfile(path)):
            return True
        try:
            descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except OSError:
            return True  # Writing the output will fail too, and say why.
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        except OSError:
            pass  # This file system has no locks, which leaves the files' times to go by.
        self.locks[lock] = descriptor
        return True


def note_written(path: str) -> None:
    with contextlib.suppress(OSError):
        facts = os.stat(path)
        _written[os.path.realpath(path)] = facts.st_ino, facts.st_mtime_ns


def after_fork() -> None:
    _written.clear()


def _is_anothers(path: str) -> bool:
    """Whether another process has written it since this job began. An earlier job's is replaced."""
    try:
        facts = os.stat(path)
    except OSError:
        return False
    is_own = _written.get(os.path.realpath(path)) == (facts.st_ino, facts.st_mtime_ns)
    has_contents = stat.S_ISREG(facts.st_mode) and facts.st_size > 0
    return has_contents and not is_own and _job_start() < facts.st_mtime < time.time() + 60


def _job_start() -> float:
    """When the process started whose work this one does, in seconds since 1970."""
    multiprocessing = sys.modules.get("multiprocessing")
    parent = multiprocessing and multiprocessing.parent_process()
    for pid in (parent.pid if parent else _FIRST_PID, "self"):
        with contextlib.suppress(OSError):
            ticks = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
            # The kernel rounds down.
            after_boot = (ticks + 1) / os.sysconf("SC_CLK_TCK")
            return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + after_boot
    return time.time()
