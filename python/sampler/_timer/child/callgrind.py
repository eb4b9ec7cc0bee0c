"""Has Callgrind count one piece of code, with no compiler and no valgrind headers.

Valgrind takes a certain sequence of instructions that does nothing as a request, whose words are
at `rax`. A stub of x86-64 code starts the counting, calls `PyEval_EvalCode`, stops, and writes the
counts out. So nothing of ctypes is counted, and the stub is the root of the call graph.
"""

from __future__ import annotations

import ctypes
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, Callable

# Callgrind names the stub by its address, so this is the same in every run.
STUB_ADDRESS, STUB_BYTES = 0x19_0000_0000, 4096
READ_WRITE_EXECUTE, PRIVATE_ANONYMOUS = 0x7, 0x22

DUMP, START, STOP = 0x4354_0000, 0x4354_0004, 0x4354_0005
REQUEST_WORDS = 6

REQUEST = "48c1c703 48c1c70d 48c1c73d 48c1c733 4887db"  # rol rdi four times; xchg rbx, rbx
NEXT_REQUEST = "4883c030" + REQUEST  # add rax, 48
# stub(code: rdi, names: rsi, function: rdx, requests: rcx)
STUB = (
    "55 4889e5 51",  # push rbp; mov rbp, rsp; push rcx
    "4881e400f0ffff",  # and rsp, -4096: the environment's size must not move the stack in its page
    "4889c8 4889d1",  # mov rax, rcx; mov rcx, rdx
    REQUEST,
    "4889f2 ffd1",  # mov rdx, rsi; call rcx
    "4889c6 488b45f8",  # mov rsi, rax; mov rax, [rbp - 8]
    NEXT_REQUEST,
    NEXT_REQUEST,
    "4889f0 c9 c3",  # mov rax, rsi; leave; ret
)


def counter() -> Callable[[CodeType, dict[str, Any]], object]:
    """Gives a function like `exec`. Each call of it writes one Callgrind file."""
    word, anything = ctypes.c_long, ctypes.py_object
    mmap = ctypes.CFUNCTYPE(word, *[word] * 6, use_errno=True)(("mmap", ctypes.CDLL(None)))
    address = mmap(STUB_ADDRESS, STUB_BYTES, READ_WRITE_EXECUTE, PRIVATE_ANONYMOUS, -1, 0)
    if address == -1:
        raise OSError(f"cannot map executable memory: {os.strerror(ctypes.get_errno())}")
    machine_code = bytes.fromhex("".join(STUB))
    ctypes.memmove(address, machine_code, len(machine_code))
    stub = ctypes.PYFUNCTYPE(anything, anything, anything, *[ctypes.c_void_p] * 2)(address)
    requests = (word * (3 * REQUEST_WORDS))()
    requests[::REQUEST_WORDS] = [START, STOP, DUMP]
    evaluate = ctypes.pythonapi.PyEval_EvalCode
    return lambda code, names: stub(code, names, evaluate, requests)
