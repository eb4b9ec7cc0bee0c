"""Profile a function, a block or a statement, with Python, native and kernel frames."""

from . import _children
from ._binary import SamplerError as SamplerError
from ._markers import counter as counter
from ._markers import instant as instant
from ._markers import log_var as log_var
from ._markers import span as span
from ._middleware import ASGIMiddleware as ASGIMiddleware
from ._middleware import WSGIMiddleware as WSGIMiddleware
from ._noprofile import noprofile as noprofile
from ._plugins import Plugin as Plugin
from ._profile import Profile as Profile
from ._profile import load as load
from ._profiler import Profiler as Profiler
from ._profiler import current as current
from ._profiler import profile as profile
from ._timer.counts import FunctionCount as FunctionCount
from ._timer.counts import FunctionCounts as FunctionCounts
from ._timer.stats import CallgrindStats as CallgrindStats
from ._timer.timer import Timer as Timer
from ._tracing import trace as trace


def load_ipython_extension(shell: object) -> None:
    """`%load_ext sampler` gives `%%sampler`."""
    from . import _magic

    _magic.register(shell)


_children.join_from_environment()
