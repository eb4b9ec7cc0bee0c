"""Runs a Python statement on command. `Process` describes the commands."""

from __future__ import annotations

import atexit
import ctypes
import itertools
import marshal
import os
import sys
import time

from . import callgrind, heap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TURNS = "__sampler_turns__"
PR_SET_PDEATHSIG, SIGKILL = 1, 9


def main() -> None:
    job_path, channel = sys.argv[1], int(sys.argv[2])
    del sys.argv[1:]
    os.set_inheritable(channel, False)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, SIGKILL)
    with open(job_path, "rb") as file:
        job = marshal.load(file)
    status = 0
    try:
        serve(job, channel)
    except BaseException as error:
        print_traceback(error, job["sources"])
        status = 1
    # A full shutdown is slow under valgrind, and would wait for the set-up's threads.
    atexit._run_exitfuncs()
    os._exit(status)


def serve(job: dict[str, Any], channel: int) -> None:
    module = sys.modules["__main__"] = type(sys)("__main__")
    names = vars(module)
    if job["globals"]:
        from . import unpickling
    sys.path[:] = job["path"]
    count = callgrind.counter() if job["is_counted"] else None
    if count:
        heap.list_import_folders()
        heap.settle()
    # Only now, because the addresses of its names decide their places in the types' cache.
    setup, loop, empty_loop = marshal.loads(job["code"])
    if job["globals"]:
        unpickling.load(job["globals"], names)
    exec(setup, names)
    if count:
        heap.settle()
    while command := os.read(channel, 64):
        verb, number = command.split()
        code = empty_loop if verb in b"eb" else loop
        names[TURNS] = itertools.repeat(None, int(number))
        reply = b"\n"
        if verb == b"t":
            start_ns = time.monotonic_ns()
            exec(code, names)
            reply = b"%d %d\n" % (start_ns, time.monotonic_ns())
        elif count and verb in b"cb":
            count(code, names)
        else:
            exec(code, names)
        os.write(channel, reply)


def print_traceback(error: BaseException, sources: dict[str, str]) -> None:
    import linecache
    import traceback

    for name, source in sources.items():
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    frames, here = error.__traceback__, os.path.dirname(__file__)
    while frames and frames.tb_frame.f_code.co_filename.startswith(here):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    os.write(2, text.encode(errors="backslashreplace"))
