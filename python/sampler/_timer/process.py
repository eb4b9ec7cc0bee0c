"""The measured process, in either language.

It runs the set-up, and then answers each line `VERB NUMBER` on a socket with a line:

| verb | runs NUMBER turns of | |
| --- | --- | --- |
| `w`, `e` | the statement; an empty loop | to warm up |
| `c`, `b` | the same two | and writes a Callgrind file of them |
| `t` | the statement | and replies with the monotonic clock before and after |
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import subprocess
from pathlib import Path

from .._binary import SamplerError

# At most. It is enough for the dynamic linker's and the interpreter's first-time work.
WARM_UP_TURNS = 10
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
MOST_MESSAGE_BYTES = 16 << 10
POLL_SECONDS, EXIT_SECONDS = 0.2, 5


class Process:
    def __init__(self, command: list[str], folder: Path, num_threads: int) -> None:
        environment = {**os.environ, **dict.fromkeys(THREAD_VARIABLES, str(num_threads))}
        environment.update(PYTHONHASHSEED="0", PYTHONUNBUFFERED="")
        self.folder = folder
        self._errors = folder / "errors"
        self._channel, theirs = socket.socketpair()
        with theirs, self._errors.open("wb") as errors:
            self._child = subprocess.Popen(
                [*command, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.pid = self._child.pid

    def __enter__(self) -> Process:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._channel.close()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(0 if error_type else EXIT_SECONDS)
        finally:
            # With whatever the statement started.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()

    def run(self, verb: str, number: int) -> list[int]:
        reply = b""
        with contextlib.suppress(ConnectionError):
            self._channel.sendall(f"{verb} {number}\n".encode(), socket.MSG_NOSIGNAL)
            # A process that it forked may hold the socket open after its death.
            channel = select.poll()
            channel.register(self._channel, select.POLLIN)
            while not reply and self._child.poll() is None:
                if channel.poll(POLL_SECONDS * 1000):
                    reply = self._channel.recv(256)
                    break
        if not reply:
            raise SamplerError(self._failure())
        return [int(word) for word in reply.split()]

    def _failure(self) -> str:
        try:
            status = self._child.wait(EXIT_SECONDS)
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        except subprocess.TimeoutExpired:
            cause = "it closed a descriptor that is not its own"
        with self._errors.open("rb") as errors:
            errors.seek(max(self._errors.stat().st_size - MOST_MESSAGE_BYTES, 0))
            message = errors.read().decode(errors="replace")
        return f"the statement or its set-up failed ({cause}):\n{message}".rstrip(":\n")
