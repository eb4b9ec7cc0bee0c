"""Stops the compiler from dropping work whose result a C++ statement does not use.

Each outermost expression statement, and each variable declared there, is handed to the harness's
`sampler::keep`. This only needs to tell those from the rest, and not to parse C++.
"""

from __future__ import annotations

import re
from typing import Iterator

NOT_CODE = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | ^[ \t]*\#(?:\\\n|[^\n])*
    | (?P<literal> R"(?P<mark>\w*)\(.*?\)(?P=mark)" | "(?:\\.|[^"\\])*" | '(?:\\\w*.??|[^'\\])' )
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
ENDS_WITH_BLOCK = re.compile(r"\s*(\{|(for|if|else|while|do|switch|try|catch)\b)")
HAS_NO_VALUE = re.compile(
    r"\s*($|(using|typedef|struct|class|enum|union|namespace|static_assert|asm|__asm__"
    r"|return|break|continue|goto|throw|delete)\b)"
)
DECLARATION = re.compile(
    r"""\s* (?!(?:new|sizeof)\b) [A-Za-z_:][\w:\s]*
    (?: (?:\b<(?!<)|<\b) [^=;]* (?<!-)> [\w:\s]* )?  # a template's arguments, and not `a < b`
    (?: [\s*&]+ (?:const\b[\s*&]+)? | (?<=>>) )
    \b(?P<name>[A-Za-z_]\w*) \s* (?:=(?!=)|[({\[,]|$)
    """,
    re.VERBOSE,
)
# Only types tell `a * f(x)` from `T *p(x)`, so go by the spacing.
PRODUCT = re.compile(r"\s*[\w:]+( ?)[*&]+\1\w+\s*([(\[]|$)")
STRUCTURED_BINDING = re.compile(r"\s*(?:const\s+)?auto[\s&]*\[(?P<name>[\w\s,]+)\]")


def keep_values(source: str) -> str:
    # Of the same length, so that positions carry over.
    bare = NOT_CODE.sub(lambda match: ("0" if match["literal"] else " ") * len(match[0]), source)
    names: list[str] = []
    pieces, copied = [], 0
    for start, end in outermost_statements(bare):
        text = bare[start:end]
        if ENDS_WITH_BLOCK.match(text) or HAS_NO_VALUE.match(text):
            continue
        declaration = STRUCTURED_BINDING.match(text) or DECLARATION.match(text)
        if declaration and not PRODUCT.match(text):
            names += declaration["name"].split(",")
        else:
            start, end = end - len(text.lstrip()), start + len(text.rstrip())
            pieces += [source[copied:start], f"(({source[start:end]}), sampler::Kept{{}})"]
            copied = end
    # Variables are kept last, so that until then they can stay in registers.
    keeps = "".join(f"\n;sampler::keep({name});" for name in names)
    return "".join(pieces) + source[copied:] + keeps


def outermost_statements(bare: str) -> Iterator[tuple[int, int]]:
    depth = start = 0
    for at, character in enumerate(bare):
        depth += (character in "([{") - (character in ")]}")
        ends_block = character == "}" and ENDS_WITH_BLOCK.match(bare, start)
        if depth == 0 and (character == ";" or ends_block):
            yield start, at
            start = at + 1
    yield start, len(bare)
