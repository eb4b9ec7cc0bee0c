"""A finished profile. Each view of it is one run of `sampler report` or `sampler diff`."""

from __future__ import annotations

import contextlib
import functools
import gzip
import html
import json
import marshal
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from . import _binary, _claims

if TYPE_CHECKING:
    import pstats

AnyPath = Union[str, "os.PathLike[str]"]


class Row(dict):  # type: ignore[type-arg]
    """A JSON object, whose fields read as `row["name"]` and as `row.name`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class _StatsSource:
    """What `pstats.Stats` takes in place of a file."""

    def __init__(self, marshalled: bytes) -> None:
        self.stats = marshal.loads(marshalled)

    def drop_root(self) -> None:
        """Viewers need the one root that a file has, but it is no call."""
        root = next((key for key in self.stats if key[1:] == (0, "[all]")), None)
        self.stats.pop(root, None)
        for *_, callers in self.stats.values():
            callers.pop(root, None)

    def create_stats(self) -> None:
        pass


class Profile:
    """The result of a `Profiler`, or of `load`.

    `data` is a file in any format that `sampler report` reads, and `view` holds its view options.
    """

    def __init__(self, data: bytes, view: Sequence[str] = ()) -> None:
        self._data = data
        self._view = tuple(view)
        # The Chrome trace, if plugins have changed it.
        self._trace: bytes | None = None

    def folded(self) -> str:
        """One line for each stack: its frames from the root, and its count."""
        return self._report("folded").decode()

    def totals(self) -> list[Row]:
        """A row for each function: `name`, `file`, `self` and `total`.

        A span or a traced function also has `calls`, `running_seconds` and `elapsed_seconds`, and
        for one call `mean_seconds`, `median_seconds`, `p99_seconds` and `max_seconds`.
        """
        return [Row(row) for row in self._totals["functions"]]

    def stats(self, traced: bool = False) -> pstats.Stats:
        """The samples as pstats, or with `traced`, the exact figures of traced calls and spans."""
        import pstats

        source: Any = _StatsSource(self._report("pstats", *(["--traced"] if traced else [])))
        if traced:
            source.drop_root()
        return pstats.Stats(source) if source.stats else pstats.Stats()

    def save(self, path: AnyPath) -> None:
        """Writes a file, in the format that its name's ending picks."""
        self._save(path)

    def diff(self, base: Profile | AnyPath) -> list[Row]:
        """A row for each function, with its cost in `base` and here, and a verdict."""
        base = base if isinstance(base, Profile) else load(base)
        # A comparison has no summary, which is all that these two change by themselves.
        unused = ("--no-source",) if "--frames=own" in self._view else ("--no-source", "--own=")
        view = [option for option in self._view if not option.startswith(unused)]
        with tempfile.TemporaryDirectory() as folder:
            sides = {Path(folder, "base"): base, Path(folder, "new"): self}
            for path, side in sides.items():
                path.write_bytes(side._data)
            text = _binary.run(["diff", *map(str, sides), "--format=json", *view])
        rows: list[Row] = json.loads(text, object_hook=Row)["functions"]
        return rows

    @property
    def health(self) -> Row:
        """What became of every sample, and the run's warnings."""
        return Row(self._totals["run"].get("health") or {})

    @property
    def sampled_seconds(self) -> float:
        """The time that the profile covers, without pauses and the time between regions."""
        return float(self._totals["run"]["sampled_seconds"])

    @property
    def region_entries(self) -> int | None:
        """How often a region was entered, if that was counted."""
        entries: int | None = self._totals["run"].get("region_entries")
        return entries

    @property
    def tags(self) -> dict[str, str | None]:
        """The run's tags. One that is only a key has `None`."""
        return dict(self._totals["run"].get("tags") or {})

    @property
    def environment(self) -> dict[str, str]:
        """Those of the variables in `record_env` that were set."""
        return dict(self._totals["run"].get("environment") or {})

    @property
    def overflow(self) -> bool:
        """Whether the timeline lost its oldest markers to `max_markers`."""
        return bool(self._totals["run"].get("overflow"))

    def __str__(self) -> str:
        """The summary: the costliest lines of the user's own code, and the health."""
        return self._report("txt", "--summary").decode().rstrip()

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        # With no `allow-same-origin`, the report cannot reach the notebook or its kernel.
        page = html.escape(self._report("html").decode())
        return (
            '<iframe title="Profile" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 860px; border: 0" srcdoc="{page}"></iframe>'
        )

    @functools.cached_property
    def _totals(self) -> dict[str, Any]:
        totals: dict[str, Any] = json.loads(self._report("totals.json"), object_hook=Row)
        return totals

    def _report(self, format: str, *options: str) -> bytes:
        arguments = ["report", "-", "--quiet", f"--format={format}", "--output=-", "--lenient"]
        return _binary.run([*arguments, *self._view, *options], self._data)

    def _save(self, path: AnyPath, timeout: float | None = None) -> None:
        path = os.path.abspath(path)
        if self._trace is not None and path.endswith((".trace.json", ".trace.json.gz")):
            _replace(path, gzip.compress(self._trace, 6) if path.endswith(".gz") else self._trace)
        else:
            # As on the command line, a recording keeps everything.
            view = () if path.endswith((".pb.gz", ".pprof")) else self._view
            arguments = ["report", "-", "--quiet", f"--output={path}", "--lenient", *view]
            _binary.run(arguments, self._data, timeout)
        _claims.note_written(path)


def _replace(path: str, contents: bytes) -> None:
    # A failure must not cost the file that is there.
    target = os.path.realpath(path)
    draft = Path(f"{target}.{os.urandom(4).hex()}.part")
    try:
        with draft.open("xb") as file:
            file.write(contents)
        draft.replace(target)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise _binary.SamplerError(f"cannot write {path}: {error.strerror}") from error


def load(path: AnyPath) -> Profile:
    """Reads a recording, or a pprof, folded, pstats or Callgrind file."""
    profile = Profile(Path(path).read_bytes())
    try:
        _ = profile._totals
    except _binary.SamplerError as error:
        cause = str(error).replace("standard input", os.fspath(path))
        raise _binary.SamplerError(cause) from None
    return profile
