"""Profile a function, a block or a statement, with Python, native and kernel frames."""

from ._binary import SamplerError as SamplerError
from ._profile import Profile as Profile
from ._profile import load as load
from ._tracing import trace as trace
