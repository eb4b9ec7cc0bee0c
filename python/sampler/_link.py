"""The sending side of one connection to a recorder."""

from __future__ import annotations

import mmap
import select
import socket
import threading
from collections import deque
from collections.abc import Callable
from itertools import repeat

from . import _signals

#: How many seconds a recorder may read nothing before it counts as stuck.
PATIENCE = 10

_BATCH = 1000
# With the largest records, a line stays within the recorder's 16 MiB.
_RECORDS_IN_A_LINE = 200
# Past this, a thread waits for the one that is sending, so memory stays bounded.
_BACKLOG = 100 * _BATCH


class Link:
    """Buffers records, each a piece of JSON text, and sends them in order.

    A signal handler can run between any two bytecodes, and may raise, or use this link itself. So
    each of the two steps that move data is a single call into C, made of lazy `map`s. Whoever
    comes next finds every record in exactly one place: `records`, `_unsent` or the socket.
    """

    def __init__(self, connection: socket.socket, patience: float, eager: bool = False) -> None:
        self.records: deque[str] = deque()
        self.batch = _BATCH
        #: A change to regions or spans from this time on is sent at once.
        self.due_ns = 0
        #: Memory that the recorder reads if this process dies, for the changes that are held back.
        self.journal: mmap.mmap | None = None
        #: A child process sends at once, since it may be killed, or outlive the run.
        self.eager = eager
        #: Why nothing more can be sent, once that is so.
        self.failure: str | None = None
        #: Called when the channel drops this link.
        self.on_end: Callable[[], None] | None = None
        self._connection = connection
        self._patience = patience
        self._unsent = unsent = bytearray()
        self._lock = _signals.new_lock()
        self._sender: int | None = None
        connection.setblocking(False)

        counts = map(min, map(len, repeat(self.records)), repeat(_RECORDS_IN_A_LINE))
        taken = map(map, repeat(deque.popleft), map(repeat, repeat(self.records), counts))
        lines = map(str.encode, map("[{}]\n".format, map(",".join, taken)))
        self._take_line = map(unsent.extend, lines).__next__
        sent = map(connection.send, repeat(unsent), repeat(socket.MSG_NOSIGNAL))
        self._send_some = map(unsent.__delitem__, map(slice, sent)).__next__

    def flush(self) -> None:
        """Sends what is buffered. It leaves that to a flush that is under way, and never raises."""
        sender = self._sender
        if sender is None:
            self.drain()
        elif sender != threading.get_ident() and (self.eager or len(self.records) > _BACKLOG):
            self.drain()

    def drain(self, request: bytes = b"") -> None:
        """Sends what is buffered and then `request`, or else sets `failure`."""
        interrupted = None
        if self.failure:
            self.records.clear()
            return
        if not self._lock.acquire(timeout=2 * self._patience):
            self.fail("another thread is stuck in sending markers")
            return
        try:
            interrupted, self._sender = self._sender, threading.get_ident()
            # Other threads may add records as fast as they go out.
            for _ in range(0, len(self.records), _RECORDS_IN_A_LINE):
                self._take_line()
            self._unsent.extend(request)
            while self._unsent and not self.failure:
                try:
                    self._send_some()
                except BlockingIOError:
                    self._wait_for_room()
        except OSError as error:
            if error.errno is None:
                raise  # It is a signal handler's, such as the TimeoutError of an alarm.
            self.fail("the recorder has ended")
        finally:
            if self.failure:
                self._unsent.clear()
            self._sender = interrupted
            self._lock.release()
            if _signals.pending:
                _signals.catch_up()

    def note_held(self, record: str) -> None:
        """Keeps a buffered record from being lost with this process."""
        journal = self.journal
        if journal is not None:
            try:
                journal.write(f"[{record}]\n".encode())
            except ValueError:
                # It is full. The recorder will pass over the lines that it has been sent.
                journal.seek(0)
                self.drain()

    def fail(self, cause: str) -> None:
        """Gives up on the recorder."""
        self.failure = self.failure or cause
        self.records.clear()

    def close(self) -> None:
        """Closes this process's end, and sends nothing."""
        self.fail("the run is over")
        self.journal = None
        self._connection.close()

    def _wait_for_room(self) -> None:
        descriptor = self._connection.fileno()
        poll = select.poll()
        if descriptor >= 0:
            poll.register(descriptor, select.POLLOUT)
            if not poll.poll(1000 * self._patience):
                self.fail(f"the recorder has read nothing for {self._patience:g} s")
