"""Traced calls, with cProfile as the judge of the counts."""

import pstats
import sys
from pathlib import Path

import pytest
from tracing import calls, figures, traced

import sampler

HAS_MONITORING = sys.version_info >= (3, 12)

SUBJECT = """
import math, os, threading, time

def leaf(): pass
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
def even(n): return n == 0 or odd(n - 1)
def odd(n): return n != 0 and even(n - 1)
def fail(n): return fail(n - 1) if n else 1 / 0

def survive():
    for depth in range(5):
        try:
            fail(depth)
        except ZeroDivisionError:
            leaf()

def numbers(n):
    for number in range(n):
        leaf()
        yield number

def use_c():
    items = []
    append = items.append
    for number in range(50):
        items.append(math.sqrt(len(items)))
        append(number)
    try:
        math.sqrt(-1)
    except ValueError:
        pass
    return sorted(items, key=weigh)

def weigh(item): return -item

def everything():
    fib(10), even(9), survive()
    sum(numbers(4)), sum(numbers(3))

def nap(seconds):
    time.sleep(seconds)

def napping():
    nap(0.05)
    time.sleep(0.05)
"""


@pytest.fixture(autouse=True)
def subject(python):
    python.write("subject.py", SUBJECT)


def test_counts_and_callers_are_those_of_cprofile(python):
    python("""
        import cProfile, sampler, subject
        with sampler.Profiler(trace_files="subject.py", output="out.pb.gz"):
            subject.everything()
        with cProfile.Profile(builtins=False) as judge:
            subject.everything()
        judge.dump_stats("judge.prof")
    """)
    ours, theirs = figures(traced()), figures(pstats.Stats("judge.prof"))
    assert ours["fib"] == (1, 177, {"everything": 1, "fib": 176})
    # To cProfile, each of the seven resumptions is a call as well.
    assert (ours.pop("numbers")[:2], theirs.pop("numbers")[:2]) == ((2, 2), (9, 9))
    assert ours == theirs
    rows = {row["name"]: row for row in sampler.load("out.pb.gz").totals()}
    assert rows["fib"]["calls"] == 177


def test_calls_to_c_are_those_of_cprofile(python):
    python("""
        import cProfile, sampler, subject
        with sampler.Profiler(trace_files="subject.py", log_c_calls=True, output="out.pb.gz"):
            subject.use_c()
            abs(1)
        with cProfile.Profile() as judge:
            subject.use_c()
        judge.dump_stats("judge.prof")
    """)
    theirs = {key[2]: row[1] for key, row in pstats.Stats("judge.prof").stats.items()}
    assert calls() == {
        "use_c": 1,
        "weigh": theirs["weigh"],
        "len": theirs["<built-in method builtins.len>"],
        "math.sqrt": theirs["<built-in method math.sqrt>"],
        "sorted": theirs["<built-in method builtins.sorted>"],
        "list.append": theirs["<method 'append' of 'list' objects>"],
    }
    assert figures(traced(), "")["weigh"][2] == {"sorted": 100}


def test_own_time_leaves_out_traced_callees(python):
    python("""
        import sampler, subject
        with sampler.Profiler(trace_files="subject.py", output="out.pb.gz"):
            subject.napping()
    """)
    times = {key[2]: row[2:4] for key, row in traced().stats.items()}
    own, whole = times["napping"]
    assert own >= 0.05 and times["nap"][1] >= 0.05
    assert whole == pytest.approx(own + times["nap"][1], abs=1e-4)


def test_threads_and_children_are_counted(python):
    python("""
        import multiprocessing, os, threading, sampler, subject
        def in_fork():
            if os.fork() == 0:
                subject.fib(10)
                os._exit(0)
            os.wait()
        if __name__ == "__main__":
            with sampler.Profiler(trace_files="subject.py", output="out.pb.gz"):
                sampler.trace(in_fork)()
                spawn = multiprocessing.get_context("spawn").Process
                kinds = [threading.Thread] * 3 + [spawn]
                workers = [kind(target=subject.fib, args=[10]) for kind in kinds]
                [worker.start() for worker in workers]
                [worker.join() for worker in workers]
    """)
    assert figures(traced())["fib"] == (5, 5 * 177, {"fib": 5 * 176})
    assert calls()["in_fork"] == 1


def test_only_calls_inside_regions_count(python):
    python("""
        import sampler, subject
        @sampler.profile(trace_files="subject.py", output="out.pb.gz")
        def region():
            subject.leaf()
        for _ in range(2000):
            region()
            subject.leaf(), subject.fib(1)
    """)
    assert calls() == {"leaf": 2000}


def test_a_call_that_outlasts_its_region_is_not_the_caller_of_the_next(python):
    python("""
        import threading, sampler, subject
        began, go_on, in_second = threading.Event(), threading.Event(), threading.Event()
        @sampler.trace
        def outlast():
            began.set()
            go_on.wait()
        @sampler.trace
        def later(): pass
        def work():
            outlast()
            in_second.wait()
            later()
        thread = threading.Thread(target=work)
        @sampler.profile(output="out.pb.gz")
        def region(*steps):
            [step() for step in steps]
        region(thread.start, began.wait)
        go_on.set()
        region(in_second.set, thread.join)
    """)
    assert figures(traced(), "script.py") == {"outlast": (1, 1, {}), "later": (1, 1, {})}


def test_each_profiler_traces_its_own_files_and_overlapping_ones_count_once(python):
    python("""
        import sampler, subject, work
        def both():
            subject.leaf(), work.spin(0)
        for file in "subject", "work":
            with sampler.Profiler(trace_files=f"{file}.py", output=f"{file}.pb.gz"):
                both()
        with sampler.Profiler(trace_files="subject.py", output="outer.pb.gz"):
            with sampler.Profiler(trace_files="subject.py", log_args=True):
                both()
            both()
    """)
    assert calls("subject.pb.gz") == {"leaf": 1}
    assert calls("work.pb.gz") == {"spin": 1}
    assert calls("outer.pb.gz") == {"leaf": 2}


def test_the_package_itself_is_never_traced(python):
    python("""
        import sampler, subject
        with sampler.Profiler(trace_files="*", log_c_calls=True, log_gc=True, output="out.pb.gz"):
            for _ in range(1500):
                with sampler.span("step", size=1):
                    subject.leaf()
    """)
    assert calls()["leaf"] == 1500
    own = str(Path(sampler.__file__).parent)
    assert [key for key in traced().stats if key[0].startswith(own)] == []


@pytest.mark.parametrize("log_args", [False, True])
def test_tracing_survives_a_recursion_error(python, log_args):
    done = python(f"""
        import sampler, subject
        with sampler.Profiler(trace_files="subject.py", log_args={log_args}, output="out.pb.gz"):
            try:
                subject.fail(10**6)
            except RecursionError:
                print("caught")
            subject.leaf()
    """)
    assert done.stdout == "caught\n"
    assert calls()["fail"] > 900
    if HAS_MONITORING or not log_args:
        assert figures(traced())["leaf"] == (1, 1, {})
    else:
        assert "some calls were not traced" in done.stderr


@pytest.mark.parametrize(
    "step",
    [
        "sampler.trace(len)([Deep()])",
        "sampler.instant('step', value=Deep())",
        "sampler.counter('step', Deep())",
        "sys.audit('step', Deep())",
    ],
)
def test_endless_recursion_stays_an_error_while_values_are_described(python, step):
    done = python(f"""
        import sys, sampler
        def dig(levels): return levels and dig(levels - 1)
        class Deep:
            def __repr__(self): return str(dig(20))
            def __float__(self): return float(dig(20))
        def endless():
            {step}
            endless()
        with sampler.Profiler(log_args=True, log_audit="step"):
            try:
                endless()
            except RecursionError:
                print("caught")
    """)
    assert done.stdout == "caught\n"


def test_what_was_installed_is_put_back_and_hears_every_call(python):
    python("""
        import sys, threading, sampler, subject
        heard = []
        def hook(frame, event, _):
            if event == "call" and frame.f_code.co_name == "leaf":
                heard.append(threading.get_ident())
        def in_thread(target):
            thread = threading.Thread(target=target)
            thread.start(), thread.join()
        def late():
            assert sys.getprofile() is hook
            subject.leaf()
        sys.setprofile(hook), threading.setprofile(hook)
        profiler = sampler.Profiler(trace_files="subject.py", output="out.pb.gz")
        profiler.start()
        subject.leaf(), in_thread(subject.leaf)
        in_thread(profiler.stop)
        late(), in_thread(late)
        assert len(heard) == 4
        if hasattr(sys, "monitoring"):
            assert [sys.monitoring.get_tool(tool) for tool in range(6)] == [None] * 6
    """)
    assert calls() == {"leaf": 2}


def test_cprofile_goes_on_around_a_region(python):
    python("""
        import cProfile, sampler, subject
        with cProfile.Profile() as judge:
            with sampler.Profiler(trace_files="subject.py", output="out.pb.gz"):
                subject.leaf()
            subject.weigh(1)
        judge.dump_stats("judge.prof")
    """)
    assert calls() == {"leaf": 1}
    heard = figures(pstats.Stats("judge.prof")).keys()
    assert heard == ({"leaf", "weigh"} if HAS_MONITORING else {"weigh"})


def test_a_debugger_sees_the_same_lines(python):
    python("""
        import sys, sampler, subject
        def lines():
            seen = []
            def debugger(frame, event, _):
                if frame.f_code.co_filename == subject.__file__:
                    seen.append((event, frame.f_lineno))
                    return debugger
            sys.settrace(debugger), subject.survive(), sys.settrace(None)
            return seen
        with sampler.Profiler(trace_files="subject.py", log_args=True, output="out.pb.gz"):
            inside = lines()
        assert inside == lines() != []
    """)
    assert calls() == {"survive": 1, "fail": 15, "leaf": 5}


def test_without_a_spare_tool_id_it_says_so(python):
    done = python("""
        import sys, sampler, subject
        if hasattr(sys, "monitoring"):
            sys.monitoring.use_tool_id(3, "one"), sys.monitoring.use_tool_id(4, "other")
        with sampler.Profiler(trace_files="subject.py", output="out.pb.gz"):
            subject.leaf()
    """)
    assert ("other and one have taken" in done.stderr) == HAS_MONITORING
    assert calls() == ({} if HAS_MONITORING else {"leaf": 1})
