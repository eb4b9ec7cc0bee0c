"""Python's own library at work on its own source. `review.py PERCENT` does that share of the usual
work in `checksum`."""

import ast
import difflib
import json
import sys
import textwrap
from pathlib import Path

ROUNDS = int(sys.argv[1]) // 5


def checksum(text: bytes) -> int:
    value = 1
    for _ in range(ROUNDS):
        for byte in text:
            value = (value * 31 + byte) % 65521
    return value


def review(path: Path) -> int:
    source = path.read_text()
    tree = ast.parse(source)
    rewritten = ast.unparse(tree)
    changes = list(difflib.unified_diff(source.splitlines(), rewritten.splitlines()))
    summary = json.dumps(textwrap.wrap(ast.dump(tree)[:30_000], 80), indent=1)
    return checksum("".join(changes).encode()[:2800]) + len(summary)


for module in sorted(Path(ast.__file__).parent.glob("[a-z]*.py"))[:60]:
    review(module)
