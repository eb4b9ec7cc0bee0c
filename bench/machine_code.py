"""Judges a stack by machine code, with a disassembler that the profiler does not use."""

import mmap
import struct
from functools import cache
from pathlib import Path

import capstone

DISASSEMBLER = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
SIGNAL_RETURN = bytes.fromhex("48c7c00f0000000f05")
SYSCALL = bytes.fromhex("0f05")
PT_LOAD = 1


class Program:
    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        self.entry, table = struct.unpack_from("QQ", self.data, 24)
        (count,) = struct.unpack_from("H", self.data, 56)
        self.segments = [
            struct.unpack_from("IIQQQQ", self.data, table + 56 * index) for index in range(count)
        ]

    def read(self, start: int, end: int) -> bytes:
        for kind, _, offset, address, _, size in self.segments:
            if kind == PT_LOAD and address < end <= address + size:
                return self.data[offset + max(start - address, 0) : offset + end - address]
        return b""


@cache
def program(path: str) -> Program | None:
    """None for what is not on disk: the vDSO, generated code, and files since deleted."""
    return Program(path) if path.startswith("/") and Path(path).is_file() else None


def locate(frame: str) -> tuple[Program | None, int]:
    path, _, address = frame.rpartition("+")
    return program(path), int(address, 16)


@cache
def follows_call(frame: str) -> bool | None:
    code, address = locate(frame)
    if code is None:
        return None
    return any(
        size == length and mnemonic.endswith("call") and mnemonic != "syscall"
        for length in range(2, 9)
        for _, size, mnemonic, _ in DISASSEMBLER.disasm_lite(
            code.read(address - length, address), 0, 1
        )
    )


@cache
def is_signal_return(frame: str) -> bool:
    code, address = locate(frame)
    return code is not None and code.read(address, address + len(SIGNAL_RETURN)) == SIGNAL_RETURN


@cache
def is_entry_point(frame: str) -> bool | None:
    """At the file's entry point, or where a new thread comes out of the clone system call."""
    code, address = locate(frame)
    if code is None:
        return None
    before = code.read(address - 64, address)
    clones = [bytes([0xB8]) + number.to_bytes(4, "little") for number in (56, 435)]
    return 0 <= address - code.entry < 96 or (
        SYSCALL in before and any(clone in before for clone in clones)
    )


def is_sound(frames: list[str]) -> bool:
    """Whether the root is an entry point and each caller that is on disk follows a call."""
    pairs = zip(frames, frames[1:], strict=False)
    callers = (
        caller
        for caller, callee in pairs
        if not is_signal_return(caller) and not is_signal_return(callee)
    )
    return is_entry_point(frames[0]) is not False and all(
        follows_call(caller) is not False for caller in callers
    )
