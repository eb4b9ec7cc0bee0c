"""The extension module that takes the usual events of tracing. Known counts are the judge."""

import sysconfig

import pytest
from tracing import calls, figures, traced

WITH_AND_WITHOUT = pytest.mark.parametrize(
    "first_line",
    ["", "import sys; sys.modules['sampler._tracing._native'] = None"],
    ids=["with", "without"],
)

SUBJECT = """
def leaf(): pass
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)

def numbers(n):
    for number in range(n):
        leaf()
        yield number

def work(turns):
    for _ in range(turns):
        fib(4), sum(numbers(2))
"""


@pytest.fixture(autouse=True)
def subject(python):
    python.write("subject.py", SUBJECT)


@pytest.mark.skipif(sysconfig.get_config_var("Py_GIL_DISABLED"), reason="it needs a GIL")
@pytest.mark.parametrize("files", ["subject.py", "other.py"])
def test_a_plain_call_makes_no_record_in_python(python, files):
    done = python(
        """
        import sys, sampler, subject
        from sampler import _channel
        leaf = subject.leaf if sys.argv[1] == "subject.py" else sampler.trace(subject.leaf)
        records, push = [], _channel.push
        _channel.push = lambda record: (records.append(record), push(record))
        with sampler.Profiler(trace_files=sys.argv[1], output="out.pb.gz"):
            for _ in range(20_000):
                leaf()
        print(len(records))
        """,
        files,
    )
    assert calls() == {"leaf": 20_000}
    assert int(done.stdout) < 10


@WITH_AND_WITHOUT
def test_threads_that_interrupt_each_other_keep_their_callers(python, first_line):
    python(f"""
        {first_line}
        import sys, threading, sampler, subject
        sys.setswitchinterval(1e-5)
        with sampler.Profiler(trace_files="subject.py", output="out.pb.gz"):
            threads = [threading.Thread(target=subject.work, args=[1000]) for _ in range(4)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
    """)
    assert figures(traced()) == {
        "work": (4, 4, {}),
        "fib": (4000, 36_000, {"work": 4000, "fib": 32_000}),
        "numbers": (4000, 4000, {"work": 4000}),
        "leaf": (8000, 8000, {"numbers": 8000}),
    }


@WITH_AND_WITHOUT
def test_a_forked_child_does_not_repeat_the_calls_that_its_parent_has_yet_to_send(
    python, first_line
):
    python(f"""
        {first_line}
        import os, sampler, subject
        with sampler.Profiler(trace_files="subject.py", output="out.pb.gz"):
            for _ in range(3):
                subject.leaf()
                if os.fork() == 0:
                    subject.fib(1)
                    os._exit(0)
                os.wait()
    """)
    assert calls() == {"leaf": 3, "fib": 3}


def test_code_at_the_address_of_freed_code_has_its_own_name(python):
    python("""
        import sampler
        with sampler.Profiler(trace_files="made.py", output="out.pb.gz"):
            for number in range(300):
                scope = {}
                exec(compile(f"def f{number % 3}(): pass", "made.py", "exec"), scope)
                scope.pop(f"f{number % 3}")()
    """)
    assert calls() == {"<module>": 300, "f0": 100, "f1": 100, "f2": 100}


def test_a_signal_handler_may_run_traced_code_at_any_moment(python):
    done = python("""
        import signal, sampler, subject
        handled = []
        signal.signal(signal.SIGALRM, lambda *_: (handled.append(subject.leaf())))
        with sampler.Profiler(trace_files="subject.py", output="out.pb.gz"):
            signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
            for _ in range(20_000):
                subject.fib(4)
            signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(handled))
    """)
    assert calls()["fib"] == 180_000
    # Python tells no hook of a handler that runs inside one.
    assert 0 < calls()["leaf"] <= int(done.stdout)


def test_a_second_copy_of_the_package_traces_without_it(python):
    python("""
        import sys, sampler, subject
        with sampler.Profiler(trace_files="subject.py"):
            subject.leaf()
        for name in [name for name in sys.modules if name.startswith("sampler")]:
            del sys.modules[name]
        import sampler
        with sampler.Profiler(trace_files="subject.py", output="out.pb.gz"):
            subject.fib(4)
    """)
    assert calls() == {"fib": 9}
