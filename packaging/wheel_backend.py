"""Builds the wheel for pip. maturin builds the programs, but cannot build an extension beside them.

Run as a script, it only puts the extension in the package's folder. Its arguments go to rustc.
"""

from __future__ import annotations

import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def build_extension(*rustc_options: str) -> None:
    command = "cargo rustc --locked --release --package sampler-tracer"
    command += " --message-format=json-render-diagnostics -- -Ccodegen-units=1 -Cstrip=debuginfo"
    output = subprocess.check_output([*command.split(), *rustc_options], cwd=ROOT)
    messages = map(json.loads, output.splitlines())
    *_, library = (path for message in messages for path in message.get("filenames", ()))
    shutil.copy(library, ROOT / "python/sampler/_tracing/_native.abi3.so")


def __getattr__(name: str) -> Any:
    """Every hook is maturin's."""
    hook = getattr(importlib.import_module("maturin"), name)

    def with_extension(*args: Any, **kwargs: Any) -> Any:
        build_extension()
        return hook(*args, **kwargs)

    return with_extension if name in ("build_wheel", "build_editable") else hook


if __name__ == "__main__":
    build_extension(*sys.argv[1:])
