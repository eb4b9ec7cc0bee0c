"""Brings the allocators to a known state, so that counts do not depend on what came before.

What an allocation costs depends on the holes that earlier ones left, and those on the environment,
the paths and the folders that imports listed. Filling every hole, for good, makes both pymalloc and
glibc's malloc go on from fresh memory.
"""

import ctypes
import gc
import sys

ARENA_BYTES = 1 << 20 if sys.version_info >= (3, 10) else 1 << 18
PYMALLOC_SIZES = range(512, 0, -16)
# The last are the sizes of malloc's per-thread caches, which serve only an exact match.
MALLOC_SIZES = (1 << 16, 1 << 13, *range(1032, 0, -16))
SMALLEST_TOP_BYTES = 48
MOST_FILLED_BYTES = 256 << 20
PRIVATE_ANONYMOUS = 0x22

word = ctypes.c_long
libc = ctypes.CDLL(None)
mmap = ctypes.PYFUNCTYPE(word, *[word] * 6)(("mmap", libc))
munmap = ctypes.PYFUNCTYPE(word, word, word)(("munmap", libc))
malloc = ctypes.PYFUNCTYPE(word, word)(("malloc", libc))
pymalloc = ctypes.PYFUNCTYPE(word, word)(("PyObject_Malloc", ctypes.pythonapi))


class MallocInfo(ctypes.Structure):
    _fields_ = [("others", ctypes.c_int * 9), ("top_bytes", ctypes.c_int)]


mallinfo = getattr(libc, "mallinfo", None)
if mallinfo:
    mallinfo.restype = MallocInfo


def list_import_folders() -> None:
    """The importer keeps each folder's listing, from the first search that reaches it."""
    try:
        __import__("no such module")
    except ImportError:
        pass


def settle() -> None:
    # The collector then has nothing old to visit, and the second pass resets its thresholds.
    gc.collect()
    gc.freeze()
    gc.collect()
    fill_pymalloc()
    fill_malloc()


def fill_pymalloc() -> None:
    """Leaves each size with one pool, in a new arena."""
    if not sys.getallocatedblocks() or "t" in sys.abiflags:
        return  # Another allocator is in use.
    # Valgrind gives out the lowest address that fits, so the next arena will be where this was.
    start = mmap(0, ARENA_BYTES, 0, PRIVATE_ANONYMOUS, -1, 0)
    munmap(start, ARENA_BYTES)
    end, left = start + ARENA_BYTES, MOST_FILLED_BYTES
    for size in PYMALLOC_SIZES:
        while left > 0 and not start <= pymalloc(size) < end:
            left -= size


def fill_malloc() -> None:
    """Leaves no free chunk but the least possible top of the heap."""
    if not mallinfo:
        return
    left = MOST_FILLED_BYTES
    for size in MALLOC_SIZES:
        # The top shrinks only once no hole fits. Looking at it is slow, so the batches grow.
        top_bytes, batch = mallinfo().top_bytes, 1
        while left > 0 and mallinfo().top_bytes == top_bytes:
            for _ in range(batch):
                malloc(size)
            left -= batch * size
            batch *= 2
    malloc(max(mallinfo().top_bytes - SMALLEST_TOP_BYTES, 0))
