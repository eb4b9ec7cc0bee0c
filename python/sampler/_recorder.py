"""The `sampler embedded` child that records one run, and the requests that it answers."""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

from . import _binary
from ._binary import SamplerError, log
from ._link import PATIENCE, Link

_JOURNAL_BYTES = 1 << 20
_told: set[str] = set()


class Recorder:
    """Once constructed, samples are flowing.

    If this process ends first, the recorder writes the outputs that `options` name, and holds the
    descriptors in `locks` until then.
    """

    def __init__(
        self,
        options: Sequence[str],
        start_timeout: float,
        finish_timeout: float,
        pid: int = 0,
        locks: Sequence[int] = (),
    ) -> None:
        #: The abstract socket to which child processes send their markers.
        self.address = f"sampler-{os.urandom(12).hex()}"
        self._timeout = finish_timeout
        self._received = bytearray()
        self._replies_due = 0
        self._is_asking = False
        self._warned: set[str] = set()
        options = [f"--pid={pid or os.getpid()}", f"--markers={self.address}", *options]
        self._spawn(options, locks, subprocess.DEVNULL if pid else _own_stderr())
        try:
            greeting, _ = self._read_reply(time.monotonic() + start_timeout)
        except _Late:
            self.end()
            raise SamplerError(
                f"the recorder did not start within {start_timeout:g} s: raise start_timeout"
            ) from None
        except BaseException:
            self.end()
            raise
        self.run_id: int = greeting["run_id"]
        for note in greeting.get("notes", ()):
            # Another backend changes what the profile can show, so that is said aloud, once.
            is_news = "using --backend" in note and note not in _told
            _told.add(note)
            (log.warning if is_news else log.info)("sampler: %s", note)

    def _spawn(self, options: list[str], locks: Sequence[int], last_words: int) -> None:
        command = [_binary.find(), "embedded", *options]
        try:
            with contextlib.ExitStack() as on_failure:
                # Unlike a pipe, a file never fills while nobody reads it.
                self._stderr = on_failure.enter_context(_binary.memory_file())
                self._socket, theirs = socket.socketpair()
                on_failure.enter_context(self._socket)
                with theirs, _binary.memory_file() as shared:
                    shared.truncate(_JOURNAL_BYTES)
                    journal = mmap.mmap(shared.fileno(), _JOURNAL_BYTES)
                    # In a session of its own, it does not get the terminal's Ctrl-C.
                    self._process = subprocess.Popen(
                        [*command, f"--journal={shared.fileno()}"],
                        stdin=theirs.fileno(),
                        stdout=last_words,
                        pass_fds=[shared.fileno(), *locks],
                        stderr=self._stderr,
                        start_new_session=True,
                    )
                on_failure.pop_all()
        except OSError as error:
            raise _binary.cannot_start(error) from error
        self.link = Link(self._socket, min(self._timeout, PATIENCE))
        self.link.journal = journal

    def ask(self, request: str) -> bytes:
        """The recording so far. After "save" the run goes on, and after "stop" it does not."""
        if self._is_asking:
            raise SamplerError("the profile is being saved already")
        try:
            self._is_asking = True
            deadline = time.monotonic() + self._timeout
            # An earlier request may have been interrupted, and its reply comes first.
            self._replies_due += 1
            self.link.drain(f'"{request}"\n'.encode())
            if self.link.failure:
                raise self._failure(self.link.failure)
            while self._replies_due:
                reply, recording = self._read_reply(deadline)
                self._replies_due -= 1
        except _Late:
            raise SamplerError(
                f"the recorder gave no profile within {self._timeout:g} s: raise finish_timeout"
            ) from None
        finally:
            self._is_asking = False
        for warning in reply.get("warnings", ()):
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("sampler: %s", warning)
        return recording

    def end(self) -> None:
        """Ends the child, whatever its state."""
        # In the other order, it would take the closed socket for this process's end.
        self._process.kill()
        self.link.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(PATIENCE)
        self._stderr.close()

    def disown(self) -> None:
        """After a fork, lets go of the parent's recorder."""
        self._process.returncode = 0
        self.link.close()
        self._stderr.close()

    def _read_reply(self, deadline: float) -> tuple[dict[str, Any], bytes]:
        while (start := self._received.find(b"\n") + 1) == 0:
            self._receive(deadline)
        try:
            reply: dict[str, Any] = json.loads(self._received[:start])
            end = start + reply.get("bytes", 0)
        except (AttributeError, TypeError, ValueError):
            raise SamplerError(f"{_binary.find()} gave a reply that is not known") from None
        while len(self._received) < end:
            self._receive(deadline)
        payload = bytes(self._received[start:end])
        del self._received[:end]
        return reply, payload

    def _receive(self, deadline: float) -> None:
        # Unlike `select`, this takes descriptors above 1,023.
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        if not poll.poll(1000 * max(deadline - time.monotonic(), 0)):
            raise _Late
        before = len(self._received)
        with contextlib.suppress(ConnectionError):
            # As in `Link`, one call into C: no signal handler can raise between the two halves.
            next(map(self._received.extend, map(self._socket.recv, [1 << 20])))
        if len(self._received) == before:
            raise self._failure("the recorder has closed its connection")

    def _failure(self, symptom: str) -> SamplerError:
        try:
            status = self._process.wait(1)
        except subprocess.TimeoutExpired:
            return SamplerError(symptom)
        self._stderr.seek(0)
        return _binary.failure(status, self._stderr.read())


def _own_stderr() -> int:
    try:
        os.fstat(descriptor := sys.__stderr__.fileno())  # type: ignore[union-attr]
    except (AttributeError, OSError, ValueError):
        return subprocess.DEVNULL
    return descriptor


class _Late(Exception):
    pass
