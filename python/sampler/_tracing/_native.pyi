"""The extension module that `crates/tracer` builds. A subject is code, or a wrapper's target."""

from typing import Any, Callable

def connect(
    plan: Callable[[Any], str | None],
    thread_id: Callable[[], int],
    flush: Callable[[], None],
    describing: set[int],
    is_describing: Callable[[], bool],
    /,
) -> None:
    """Says whom to ask. `is_describing` is asked only while `describing` holds something."""

def route(in_child: bool, /, *queues: Callable[[str], None]) -> None:
    """Sends the batch, takes these queues for later ones, and forgets the threads."""

def forget_plans() -> None: ...
def forget_threads() -> None: ...
def send() -> None:
    """Puts the calls so far in the queues."""

def begin(subject: object, /) -> bool:
    """Reports a call. False if that is left to the caller."""

def end(subject: object, /) -> bool:
    """Reports a return. False if that is left to the caller."""

def callback(kind: str, otherwise: Callable[..., object], /) -> Callable[..., object]:
    """A callback for `sys.monitoring` that makes records of this kind, or passes the event on."""

def set_profile(hook: Callable[..., object], hears_c_calls: bool, /) -> None:
    """Like `sys.setprofile`, but `hook` gets only the events that are passed on.

    Its fourth argument is false if the thread was forgotten, and must call this again.
    """
