"""One recording, and the regions of it that count. Its profiler's lock guards it."""

from __future__ import annotations

import os
from time import monotonic_ns

from . import _channel, _children, _noprofile
from ._claims import Claim
from ._hooks import Hooks
from ._recorder import Recorder


class Run:
    def __init__(
        self, recorder: Recorder, hooks: Hooks, wanted: list[str], claim: Claim, lasts: bool
    ) -> None:
        self.recorder = recorder
        self.link = recorder.link
        self.claim = claim
        self.outputs = claim.paths
        #: Whether it goes on between regions, as a decorator's does.
        self.lasts = lasts
        #: The regions that are open, in all threads.
        self.depth = 0
        #: When the first region began, which is the zero of the profile's timeline.
        self.began_ns = 0
        #: Whether the profiler's result lacks some of it.
        self.has_news = True
        self._hooks = hooks
        self._track = f"{os.getpid()},0"
        _channel.open(self.link)
        _noprofile.announce(self.link)
        _children.invite(recorder.address, wanted, hooks)

    def enter(self, is_counted: bool) -> None:
        self.depth += 1
        if self.depth == 1:
            self.has_news = True
            _channel.listen(self.link, True)
            self._hooks.enable()
        now = _channel.start_time((self.link,))
        self.began_ns = self.began_ns or now
        rest = "" if is_counted else ",null,null,0"
        _channel.push_change((self.link,), f'["+",{self._track},{now}{rest}]', now)

    def leave(self) -> None:
        self.depth -= 1
        now = monotonic_ns()
        try:
            _channel.push_change((self.link,), f'["-",{self._track},{now}]', now)
        finally:
            if self.depth == 0:
                try:
                    self._hooks.disable()
                finally:
                    _channel.listen(self.link, False)

    def leave_all(self) -> None:
        while self.depth:
            self.leave()

    def gather(self) -> None:
        """Takes in the events that the hooks have held back."""
        _channel.listen(self.link, True)
        try:
            self._hooks.finish()
        finally:
            _channel.listen(self.link, False)

    def end(self) -> None:
        _children.withdraw(self.recorder.address)
        # The recorder goes first, since it takes a closed link for this process's end.
        self.recorder.end()
        _channel.close(self.link)
        self.claim.release()
