"""`pytest --sampler DIR` records the marked tests, and `--sampler-base DIR` compares them."""

from __future__ import annotations

import hashlib
import re
import subprocess
import tempfile
import warnings
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import _binary
from ._profiler import Profiler

# A test is short, so it needs more samples a second than a service does.
_FREQUENCY = 999
_REGRESSION, _INCONCLUSIVE = 3, 4


class SamplerWarning(UserWarning):
    """A test could not be compared, or may have become slower."""


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("sampler", "profiling the tests that are marked `sampler`").addoption
    add("--sampler", metavar="DIR", help="record each marked test into this folder")
    add("--sampler-base", metavar="DIR", help="fail a marked test that is slower than it was there")
    add("--sampler-fail-above", metavar="PERCENT", default="5%", help="the limit (default: 5%%)")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "sampler(runs=1, fail_above=None, **arguments): record this test with --sampler or "
        "--sampler-base. The other arguments are those of sampler.Profiler.",
    )
    output, base = (_folder(config, option) for option in ("sampler", "sampler_base"))
    if base and not base.is_dir():
        raise pytest.UsageError(f"--sampler-base: {base} is no folder; record it with --sampler")
    if base and base == output:
        raise pytest.UsageError("--sampler would replace the base's runs; name another folder")
    if output or base:
        config.pluginmanager.register(_Recording(output, base), "sampler-recording")


def _folder(config: pytest.Config, option: str) -> Path | None:
    name = config.getoption(option)
    return (config.invocation_params.dir / name).resolve() if name else None


def _name_of(test: pytest.Item) -> str:
    """The name of a test's folder. Where characters are replaced, a hash keeps two tests apart."""
    name = test.nodeid.replace("::", ".").replace("/", ".")
    plain = re.sub(r"[^\w.\[\]=,+-]", "_", name, flags=re.ASCII)[:200]
    digest = hashlib.sha256(test.nodeid.encode(errors="backslashreplace")).hexdigest()[:8]
    return plain if plain == name else f"{plain}-{digest}"


class _Recording:
    def __init__(self, output: Path | None, base: Path | None) -> None:
        self._output = output
        self._base = base

    # As the outermost wrapper of the call, it leaves out the fixtures, and works for async tests.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        marker = item.get_closest_marker("sampler")
        if marker is None:
            return (yield)
        arguments: dict[str, Any] = {"stop_at_error": True, **marker.kwargs}
        runs = arguments.pop("runs", 1)
        limit = arguments.pop("fail_above", None) or item.config.getoption("sampler_fail_above")
        if "interval" not in arguments:
            arguments.setdefault("frequency", _FREQUENCY)
        profiler = Profiler(**arguments)
        with profiler:
            result = yield
        profiles = [profiler.result]
        for _ in range(runs - 1):
            with profiler:
                item.runtest()
            profiles.append(profiler.result)

        with tempfile.TemporaryDirectory() as scratch:
            folder = (self._output or Path(scratch)) / _name_of(item)
            folder.mkdir(parents=True, exist_ok=True)
            for earlier in folder.glob("[0-9]*.pb.gz"):
                earlier.unlink()
            for number, profile in enumerate(filter(None, profiles), 1):
                profile.save(folder / f"{number}.pb.gz")
            if self._base:
                options = [f"--fail-above={limit}", *profiler._session.settings.view]
                _compare(self._base / folder.name, folder, options)
        return result


def _compare(base: Path, new: Path, options: list[str]) -> None:
    if not base.is_dir():
        warnings.warn(SamplerWarning(f"not compared, since {base} is missing"), stacklevel=1)
        return
    command = [_binary.find(), "diff", str(base), str(new), "--top=5", *options]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    report = done.stdout.decode(errors="replace")
    if done.returncode == _REGRESSION:
        pytest.fail(report, pytrace=False)
    elif done.returncode == _INCONCLUSIVE:
        lines = report.splitlines()
        warnings.warn(SamplerWarning(f"{lines[0]}\n{lines[-1]}"), stacklevel=1)
    elif done.returncode != 0:
        raise _binary.failure(done.returncode, done.stderr)
