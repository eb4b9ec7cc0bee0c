"""Has child processes send their markers to the runs that record them.

A forked child knows of the runs. Any other finds them in its environment when it imports this
package, and a child of `multiprocessing` also among the data that starts it: a fork server's
environment is that of the day it was started.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import struct
from typing import Any

from . import _channel, _ending, _noprofile
from ._binary import log
from ._hooks import Hooks
from ._link import PATIENCE, Link

_VARIABLE = "SAMPLER_RUNS"

# By address: the runs that record this process, both its own and its ancestors'.
_invitations: dict[str, dict[str, Any]] = {}
_hooks: dict[str, Hooks] = {}
_joined: dict[str, Link] = {}


class _Courier:
    """Whoever unpickles this joins the runs."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (json.dumps(_invitations),)


def _receive(text: str) -> _Courier:
    _join_all(text)
    return _Courier()


def invite(address: str, outputs: list[str], hooks: Hooks) -> None:
    """Lets the children that start from now on join a run of this process."""
    _invitations[address] = {"user": os.geteuid(), "outputs": outputs, "hooks": hooks.arguments}
    _hooks[address] = hooks
    _publish()


def withdraw(address: str) -> None:
    _invitations.pop(address, None)
    _hooks.pop(address, None)
    _joined.pop(address, None)
    _publish()


def is_written_by_parent(path: str) -> bool:
    return any(path in _invitations.get(address, {}).get("outputs", ()) for address in [*_joined])


def _publish() -> None:
    import multiprocessing

    # Each `Process` takes a copy of this, and is pickled with it.
    inherited = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    if _invitations:
        os.environ[_VARIABLE] = json.dumps(_invitations)
        inherited[_VARIABLE] = _Courier()
    else:
        os.environ.pop(_VARIABLE, None)
        inherited.pop(_VARIABLE, None)


def join_from_environment() -> None:
    if _VARIABLE in os.environ:
        _join_all(os.environ[_VARIABLE])


def _join_all(text: str) -> None:
    try:
        for address, invitation in json.loads(text).items():
            if address not in _invitations:
                _join(address, invitation)
    except Exception as error:
        log.warning("sampler: the markers of process %d are left out: %r", os.getpid(), error)


def _join(address: str, invitation: dict[str, Any]) -> None:
    hooks = _hooks.get(address)
    link = _connect(address, invitation["user"])
    if link is None:
        if hooks:
            hooks.disable()
        withdraw(address)
        return
    hooks = hooks or Hooks(**invitation["hooks"])
    _invitations[address], _hooks[address], _joined[address] = invitation, hooks, link
    _publish()

    def leave() -> None:
        hooks.disable()
        withdraw(address)

    def finish() -> None:
        if not link.failure:
            hooks.disable()
            hooks.finish()
            link.drain()

    # Only the recorder knows when the parent is in a region, so a child always sends.
    link.on_end = leave
    _channel.open(link)
    _noprofile.announce(link)
    _channel.listen(link, True)
    _ending.add(finish)
    hooks.enable()


def _connect(address: str, user: int) -> Link | None:
    with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
        connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        # Python's own time limit would give up at once on a full backlog.
        connection.settimeout(None)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", PATIENCE, 0))
        connection.connect(f"\0{address}")
        # Once a run is over, anyone may take its address.
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if struct.unpack("iII", peer)[1] == user:
            on_failure.pop_all()
            return Link(connection, PATIENCE, eager=True)
    return None


def after_fork() -> None:
    """Trades the parent's connections for ones of this process's own."""
    for link in _channel.opened:
        link.on_end = None
        _channel.close(link)
    for address, invitation in list(_invitations.items()):
        _join(address, invitation)
