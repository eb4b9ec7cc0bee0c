"""Globs in the dialect of `--include-files`, where `*` and `?` also match a slash."""

from __future__ import annotations

import re

_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_POSIX_CLASS = rf"\[:(?:{'|'.join(_POSIX_CLASSES)}):\]"
_TOKEN = re.compile(
    rf"""
      (?P<folders> (?<![^/{{,]) (?:\*\*/)+ )
    | (?P<stars> \*+ )
    | \[ (?P<negated>[!^]|(?![!^])) (?P<members> (?:{_POSIX_CLASS}|.) (?:{_POSIX_CLASS}|[^]])* ) \]
    | \\ (?P<escaped> . )
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(rf"({_POSIX_CLASS})|(.)(?:-(.))?", re.DOTALL)


def compile_glob(glob: str) -> re.Pattern[str]:
    """The expression whose `fullmatch` accepts what the glob does."""
    try:
        return re.compile(_translate(glob), re.DOTALL)
    except ValueError as error:
        raise ValueError(f"{glob!r} is not a valid glob: {error}") from None


def escape(text: str) -> str:
    """The glob that matches only `text`."""
    return re.sub(r"[][*?{},\\]", r"\\\g<0>", text)


def _translate(glob: str) -> str:
    parts = []
    depth = 0
    for token in _TOKEN.finditer(glob):
        text = token[0]
        if token["folders"]:
            parts.append("(?:.*/)?")
        elif token["stars"]:
            parts.append(".*")
        elif token["members"]:
            members = "".join(map(_member, _MEMBER.finditer(token["members"])))
            parts.append(f"[^{members}]" if token["negated"] else f"[{members}]")
        elif text == "?":
            parts.append(".")
        elif text == "{":
            depth += 1
            parts.append("(?:")
        elif text == "," and depth:
            parts.append("|")
        elif text == "}" and depth:
            depth -= 1
            parts.append(")")
        elif text in ("[", "}", "\\"):
            raise ValueError(f"it has a stray {text}; put a backslash before one that is meant")
        else:
            parts.append(re.escape(token["escaped"] or text))
    if depth:
        raise ValueError("a { is not closed")
    return "".join(parts)


def _member(member: re.Match[str]) -> str:
    posix_class, first, last = member.groups()
    if posix_class:
        return _POSIX_CLASSES[posix_class[2:-2]]
    if last is None:
        return re.escape(first)
    if last < first:
        raise ValueError(f"the range {first}-{last} runs backwards")
    return f"{re.escape(first)}-{re.escape(last)}"
