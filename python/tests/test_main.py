"""`python -m sampler`, beside `python` itself."""

import signal
from pathlib import Path

import pytest
from judging import assert_work, events

SHOW = """
    import atexit, pickle, sys, threading, time
    names = sorted(name for name in globals() if name != "__annotations__")
    class Mine: pass
    print(names, __name__, __file__, __package__, type(__loader__), type(__builtins__))
    print(sys.argv, sys.path[0], len(sys.path), __spec__ and __spec__.name, pickle.dumps(Mine()))
    def inside():
        end = time.thread_time() + 0.04
        while time.thread_time() < end: sum(range(1000))
    def after():
        end = time.thread_time() + 0.04
        while time.thread_time() < end: sum(range(1000))
    threading.Thread(target=inside).start()
    atexit.register(after)
    sys.exit(3)
"""


@pytest.mark.parametrize("program", ["app/main.py", "-m app.main", "app"])
def test_a_program_runs_as_under_python_until_its_very_end(python, program):
    Path("app").mkdir()
    python.write("app/main.py", SHOW)
    python.write("app/__main__.py", SHOW)
    command = [*program.split(), "-o", "--", "-m", "--help"]
    plain = python.run_with(*command, status=3)
    ours = python.run_with("-m", "sampler", "-qF999", "-o", "run.pb.gz", *command, status=3)
    assert (ours.stdout, ours.stderr) == (plain.stdout, "")
    assert_work("run.pb.gz", inside=1, after=1)


@pytest.mark.parametrize(
    ("code", "status"),
    [("def f(): 1 / 0\nf()", 1), ("raise KeyboardInterrupt", -signal.SIGINT), ("def (", 1)],
    ids=["exception", "interrupt", "syntax"],
)
def test_a_traceback_has_none_of_our_frames(python, code, status):
    plain = python(code, status=status)
    ours = python.run_with("-m", "sampler", "-q", "-o", "run.pb.gz", "script.py", status=status)
    # So short a program may get the warning that it had no samples.
    assert ours.stderr.partition("sampler: ")[0] == plain.stderr and Path("run.pb.gz").exists()


def test_with_no_output_it_names_two_files_and_prints_the_top(python):
    python.write("app.py", "import work; work.inside()")
    done = python.run_with("-m", "sampler", "--", "app.py")
    for ending in ("folded", "pb.gz"):
        (path,) = Path().glob(f"sampler-app-*.{ending}")
        assert path.name in done.stderr
        assert_work(path, inside=1)
    assert "spin" in done.stderr


def test_spawned_workers_of_a_program_that_never_imports_the_package_are_traced(python):
    code = """
        import multiprocessing
        def job(): pass
        if __name__ == "__main__":
            worker = multiprocessing.get_context("spawn").Process(target=job)
            worker.start(), worker.join(), print(worker.pid)
    """
    python.write("app.py", code)
    done = python.run_with("-m", "sampler", "--trace-files=app.py", "-orun.trace.json", "app.py")
    assert len(events("run.trace.json", cat="call", name="job", pid=int(done.stdout))) == 1


def test_wrong_usage_runs_nothing(python):
    python.write("app.py", "print('ran')")
    cases = {"give a script": [], "missing.py": ["missing.py"], "gpu": ["--mode=gpu", "app.py"]}
    for cause, arguments in cases.items():
        done = python.run_with("-m", "sampler", *arguments, status=2)
        assert cause in done.stderr and done.stdout == "" and "Traceback" not in done.stderr
