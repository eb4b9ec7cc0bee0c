"""Fixtures for all tests. They make real recordings, so they need root."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

import sampler
from sampler import _binary

PATIENCE = 120
ORDINARY_USER = 61001

# Every script can import this as `work`.
WORK = """
import time

def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass

def before(seconds=0.1): spin(seconds)
def inside(seconds=0.1): spin(seconds)
def other(seconds=0.1): spin(seconds)
def after(seconds=0.1): spin(seconds)
"""


class Interpreter:
    """Runs scripts in fresh interpreters, in a folder of the test's own."""

    def __init__(self, folder, command=(sys.executable,), **variables):
        self.folder = folder
        self.command = list(command)
        self.variables = variables
        self.started = []
        self.write("work.py", WORK)

    def write(self, name, code):
        path = self.folder / name
        path.write_text(textwrap.dedent(code))
        return path

    def start_with(self, *arguments, env=None):
        """Starts `python ARGUMENTS`, with pipes of text. It is killed when the test ends."""
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            [*self.command, *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, **self.variables, **(env or {})},
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def run_with(self, *arguments, status=0, env=None):
        """Runs `python ARGUMENTS`, requires `status`, and gives `stdout` and `stderr`."""
        process = self.start_with(*arguments, env=env)
        stdout, stderr = process.communicate(timeout=PATIENCE)
        assert process.returncode == status, f"{stdout}\n{stderr}"
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def start(self, code, *arguments, **options):
        """Starts `code` as script.py."""
        return self.start_with(self.write("script.py", code).name, *arguments, **options)

    def __call__(self, code, *arguments, **options):
        """Runs `code` as script.py."""
        return self.run_with(self.write("script.py", code).name, *arguments, **options)

    def end(self):
        for process in self.started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            for pipe in (process.stdin, process.stdout, process.stderr):
                pipe.close()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test works in its own folder, and cannot reach the machine's agent."""
    if os.environ.get("PYTHONPATH"):
        folders = map(os.path.abspath, os.environ["PYTHONPATH"].split(":"))
        monkeypatch.setenv("PYTHONPATH", ":".join(folders))
    if os.environ.get("SAMPLER_BIN"):
        monkeypatch.setenv("SAMPLER_BIN", _binary.find())
    monkeypatch.setenv("SAMPLER_SOCKET", str(tmp_path / "no-agent.sock"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def python(tmp_path):
    """`python(code, *arguments, status=0)` runs a script as root, in `tmp_path`."""
    interpreter = Interpreter(tmp_path)
    yield interpreter
    interpreter.end()


@pytest.fixture
def need():
    """`need(found, what)` gives `found`. Without it the test is not run, and in CI it fails."""

    def need(found, what):
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
        return found

    return need


@pytest.fixture
def tool(need):
    """`tool("vizviewer/bin/python")` is a path among the tools that `cargo xtask test` installs."""
    folder = Path(os.environ.get("SAMPLER_TOOLS") or Path.home() / ".cache/sampler-dev")
    return lambda name: need((folder / name).exists() and folder / name, name)


@pytest.fixture
def user():
    """Like `python`, for an ordinary user with no agent. Files are in `user.folder`."""
    # The originals may be in a private home folder, so the user gets copies, and Debian's Python.
    with tempfile.TemporaryDirectory() as name:
        public = Path(name)
        public.chmod(0o755)
        shutil.copytree(Path(sampler.__file__).parent, public / "sampler")
        (public / "bin").mkdir()
        shutil.copy(_binary.find(), public / "bin/sampler")
        home = public / "home"
        home.mkdir()
        os.chown(home, ORDINARY_USER, ORDINARY_USER)
        ids = [f"--reuid={ORDINARY_USER}", f"--regid={ORDINARY_USER}", "--clear-groups"]
        interpreter = Interpreter(
            home,
            ["setpriv", *ids, "/usr/bin/python3"],
            HOME=str(home),
            PYTHONPATH=name,
            SAMPLER_BIN=str(public / "bin/sampler"),
            SAMPLER_SOCKET=str(public / "agent.sock"),
        )
        yield interpreter
        interpreter.end()


@pytest.fixture
def agent(user, request):
    """An agent that serves `user`. Its parameter, if it has one, is a list of options."""
    command = [_binary.find(), "agent", "--socket", user.variables["SAMPLER_SOCKET"]]
    command += getattr(request, "param", [])
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Listening on " in line for line in process.stderr)
            yield process
        finally:
            process.kill()
