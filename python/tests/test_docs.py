"""Runs each fenced example in the manual, which are those of the pages on Python."""

import os
import re
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def examples():
    for page in sorted(DOCS.glob("*.md")):
        text = page.read_text("utf-8")
        for block in re.finditer(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            line = text.count("\n", 0, block.start()) + 1
            yield pytest.param(*block.groups(), id=f"{page.name}:{line}")


@pytest.mark.parametrize(("language", "code"), list(examples()))
def test_an_example_runs_without_a_warning(python, language, code):
    if "import torch" in code:
        pytest.importorskip("torch", reason="this interpreter has no PyTorch")
    if language == "sh":
        python.command = ["sh"]
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        done = python.run_with("-ec", code, env={"PATH": path})
    else:
        done = python(code)
    assert not re.search("^sampler: ", done.stderr, re.MULTILINE), done.stderr
