"""Where markers and traced calls go: to each run that is inside a region.

A record is the JSON text of `[kind, tid, task, time_ns, name, args, extra]`. It is text from the
start, so later changes to a value do not show, and the garbage collector has nothing to count.

The variables here are rebound, so read them as `_channel.active`, and do not import them by name.
"""

from __future__ import annotations

import itertools
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from time import monotonic_ns
from typing import Any

from ._link import Link
from ._values import encode, encode_object, quote

#: Whether anyone takes records. Test it before doing any work for one.
active = False
#: Whether this process sends to a parent's run, and so must `flush` before it may be killed.
in_child = False
#: Whether `emit` and `track` give each asyncio task a track. Spans always have one.
task_tracks = False

#: The links of all runs, and of those that are inside a region.
opened: tuple[Link, ...] = ()
links: tuple[Link, ...] = ()
#: Called after `links` has changed.
on_new_links: Callable[[], object] = tuple

# The same as in the recorder's `marking/cutting/mod.rs`, which says why.
_HOLD_NS = 500_000_000

_listeners: list[Link] = []
_threads = threading.local()
_tasks: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
_task_numbers = itertools.count(1)


def emit(
    kind: str,
    name: object,
    args: Mapping[str, object] | None = None,
    extra: object = None,
    time_ns: int | None = None,
) -> None:
    """Sends a record on the current track, by default with the current time. Any value will do."""
    if links:
        fields = f"{quote(name)},{encode_object(args) if args else 'null'},{encode(extra)}"
        push(f'["{kind}",{track()},{monotonic_ns() if time_ns is None else time_ns},{fields}]')
        if in_child:
            flush()


def push(record: str) -> None:
    """Buffers a ready record, such as `f'["R",{track()},{monotonic_ns()},{quoted_name}]'`."""
    for link in links:
        link.records.append(record)
        if len(link.records) >= link.batch:
            flush_link(link)


def push_change(to: tuple[Link, ...], record: str, time_ns: int) -> None:
    """Buffers a record that changes which samples count, or their spans.

    Only those that closely follow a sent one are held back, so the recorder can count samples
    while the run goes on.
    """
    for link in to:
        link.records.append(record)
        if time_ns >= link.due_ns:
            link.due_ns = time_ns + _HOLD_NS
            link.drain()
        else:
            link.note_held(record)
        if link.eager or len(link.records) >= link.batch:
            flush_link(link)


def start_time(to: tuple[Link, ...]) -> int:
    """The time for a region or span that begins now. Any sending that is due comes before it."""
    now = monotonic_ns()
    for link in to:
        if now >= link.due_ns:
            push_change((link,), f'["T",0,0,{now}]', now)
            now = monotonic_ns()
    return now


def flush() -> None:
    """Sends what is buffered for a parent's run."""
    for link in links:
        if link.eager:
            flush_link(link)


def flush_link(link: Link) -> None:
    """Sends what one link holds. That is how a child learns that the run is over."""
    link.flush()
    if link.eager and link.failure:
        close(link)


def track() -> str:
    """The `tid,task` of a record from here."""
    return (task_tracks and task_track(current_task())) or thread_track()


def thread_track() -> str:
    """This thread's own `tid,0`."""
    try:
        text: str = _threads.track
    except AttributeError:
        text = _threads.track = f"{threading.get_native_id()},0"
        # `current_thread` would register a thread that is starting or ending as a dummy, for good.
        thread = threading._active.get(threading.get_ident())  # type: ignore[attr-defined]
        if thread is not None:
            _name_track(text, thread.name)
    return text


def current_task() -> Any:
    """The running asyncio task, or `None`."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is None:
        return None
    try:
        loop = asyncio._get_running_loop()
        return loop and asyncio.current_task(loop)
    except AttributeError:
        return None  # asyncio is still being imported.


def task_track(task: Any) -> str | None:
    """The `tid,task` of the running task, if there is one."""
    if task is None:
        return None
    text = _tasks.get(task)
    if text is None:
        text = _tasks[task] = f"{threading.get_native_id()},{next(_task_numbers)}"
        _name_track(text, task.get_name())
    return text


def _name_track(track: str, name: str) -> None:
    for link in opened:
        link.records.append(f'["N",{track},{monotonic_ns()},{quote(name)}]')
        if len(link.records) >= link.batch:
            flush_link(link)


def open(link: Link) -> None:
    """Adds a run."""
    global opened, _threads, _tasks
    opened += (link,)
    # The new run has yet to hear the tracks' names, and after a fork the ids have changed.
    _threads, _tasks = threading.local(), weakref.WeakKeyDictionary()


def close(link: Link) -> None:
    """Removes a run."""
    global opened
    opened = tuple(other for other in opened if other is not link)
    while link in _listeners:
        listen(link, False)
    link.close()
    on_end, link.on_end = link.on_end, None
    if on_end:
        on_end()


def listen(link: Link, is_on: bool) -> None:
    """Starts or stops giving records to a run."""
    global active, in_child, links
    if is_on:
        _listeners.append(link)
    elif link in _listeners:
        _listeners.remove(link)
    # Another thread, or a signal handler, may do the same meanwhile.
    while True:
        now = tuple(_listeners)
        # A run that is saved inside a region listens twice, and must get each record once.
        links = tuple(dict.fromkeys(now))
        active = bool(now)
        in_child = active and now[0].eager
        on_new_links()
        if now == tuple(_listeners):
            return
