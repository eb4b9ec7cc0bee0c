"""Calls `probe` from awkward places, and prints the callers that `traceback` sees at each."""

import contextlib
import itertools
import traceback
from os.path import basename

from workload import say_ready, spin

# Steps of more than 127 lines, forward and back, have their own encodings in every line table.
GAP = "\n" * 300
exec(
    compile(f"def far(): {GAP} probe() {GAP} max({GAP} probe(), probe(),{GAP} 0)", "<far>", "exec")
)


def probe(*_):
    if lap == 0:
        callers = traceback.extract_stack()[:-1]
        lines = [f"{basename(frame.filename)}:{frame.lineno}" for frame in callers]
        print("site", *lines, sep="\t")
    spin(20_000)
    return 0


def across_lines():
    probe(
        probe(),
        [probe() for _ in range(1)],
    )


def in_handlers():
    try:
        with contextlib.suppress(KeyError):
            probe()
        raise ValueError
    except ValueError:
        probe()
    finally:
        probe()


def in_generator():
    yield probe()
    yield probe()


def from_c():
    sorted([0], key=probe)


for lap in itertools.count():
    across_lines()
    in_handlers()
    list(in_generator())
    from_c()
    far()  # noqa: F821 (defined by `exec` above)
    if lap == 0:
        say_ready()
