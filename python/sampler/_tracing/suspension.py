"""Tells an await from a yield or a return, where a hook hears that a frame is left."""

from __future__ import annotations

import sys
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_ITERABLE_COROUTINE
from opcode import opmap
from types import CodeType

#: The flags of code that can await.
CAN_AWAIT = CO_COROUTINE | CO_ASYNC_GENERATOR | CO_ITERABLE_COROUTINE

_YIELD_VALUE = opmap["YIELD_VALUE"]
_YIELD_FROM = opmap.get("YIELD_FROM")
# The low bits of the argument of RESUME say what it follows.
_AFTER_AWAIT = 3


def is_await(code: CodeType, offset: int) -> bool:
    """Whether code that can await, and is left at this instruction, does so."""
    # Each instruction is two bytes.
    instructions = code.co_code[offset : offset + 4]
    if len(instructions) < 4:
        return False
    if instructions[0] == _YIELD_VALUE and code.co_flags & CO_ITERABLE_COROUTINE:
        return True
    if sys.version_info < (3, 11):
        # A frame in an await is set back by one instruction, so that it runs that one again.
        return instructions[2] == _YIELD_FROM
    return instructions[0] == _YIELD_VALUE and instructions[3] & 3 == _AFTER_AWAIT
