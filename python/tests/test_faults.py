"""Whatever goes wrong, the user's code runs as it would have, and the profile is kept."""

import os
import signal

import pytest
from judging import assert_work, children_of, is_alive, wait_until

import sampler

FIND_RECORDER = """
        import os, sampler, signal, work
        def recorder():
            return int(open(f"/proc/self/task/{os.getpid()}/children").read())
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [("1 / 0", 1), ("sys.exit(7)", 7), ("os.killpg(0, signal.SIGINT)", -signal.SIGINT)],
)
def test_an_exception_passes_through_and_gives_the_profile(python, ending, status):
    script = f"""
        import os, sampler, signal, sys, work
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with sampler.Profiler(frequency=999, output="run.pb.gz"):
            work.inside(0.05)
            {ending}
            work.after(5)
    """
    done = python(script, status=status)
    assert "During handling" not in done.stderr
    assert_work("run.pb.gz", inside=1)


@pytest.mark.parametrize("thread", [False, True], ids=["main", "thread"])
def test_sigterm_writes_the_profile_and_still_kills(python, thread):
    process = python.start(f"""
        import sampler, threading, work

        @sampler.profile(frequency=999, output="run.pb.gz")
        def serve():
            work.inside(0.05)
            print(flush=True)
            while True:
                with sampler.span("busy"):
                    pass

        threading.Thread(target=serve).start() if {thread} else serve()
    """)
    process.stdout.readline()
    process.terminate()
    assert process.communicate(timeout=60)[1] == "" and process.returncode == -signal.SIGTERM
    assert_work("run.pb.gz", inside=1)


def test_sigterm_to_every_process_still_gives_the_profile(python):
    process = python.start("""
        import sampler, sys
        from work import *
        with sampler.Profiler(frequency=999, output="run.pb.gz"):
            inside()
            print(flush=True)
            sys.stdin.read()
    """)
    process.stdout.readline()
    (recorder,) = children_of(process.pid)
    os.kill(recorder, signal.SIGTERM)
    process.terminate()
    assert process.communicate(timeout=60)[1] == "" and process.returncode == -signal.SIGTERM
    assert_work("run.pb.gz", inside=1)


def test_a_users_sigterm_handler_stays_theirs(python):
    python("""
        import os, sampler, signal
        heard = []
        with sampler.Profiler(output="run.pb.gz"):
            pass
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL

        def handler(*arguments):
            heard.append(1)
            if callable(previous):
                previous(*arguments)

        with sampler.Profiler(output="run.pb.gz"):
            previous = signal.signal(signal.SIGTERM, handler)
            os.kill(os.getpid(), signal.SIGTERM)
        with sampler.Profiler(output="run.pb.gz"):
            os.kill(os.getpid(), signal.SIGTERM)
        assert heard == [1, 1] and signal.getsignal(signal.SIGTERM) is handler
    """)


def test_no_recorder_outlives_a_killed_process(python):
    process = python.start("""
        import ctypes, sampler, sys
        with sampler.Profiler():
            # This fork runs no hooks, so its child holds the recorder's socket open.
            pid = ctypes.PyDLL(None).fork()
            if pid:
                print(pid, flush=True)
            sys.stdin.read()
    """)
    holder = int(process.stdout.readline())
    (recorder,) = set(children_of(process.pid)) - {holder}
    try:
        process.kill()
        wait_until(lambda: not is_alive(recorder))
    finally:
        os.kill(holder, signal.SIGKILL)


# A killed recorder may take a while to close its socket, so only a stopped one gets little time.
@pytest.mark.parametrize(
    ("name", "seconds", "cause"), [("SIGKILL", 60, "signal 9"), ("SIGSTOP", 0.2, "read nothing")]
)
def test_a_dead_or_stopped_recorder_is_a_warning(python, name, seconds, cause):
    done = python(f"""{FIND_RECORDER}
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        with sampler.Profiler(finish_timeout={seconds}) as profiler:
            pid = recorder()
            os.kill(pid, signal.{name})
            for _ in range(50_000):
                sampler.instant("flood")
        assert profiler.result is None and not os.path.exists(f"/proc/{{pid}}")
    """)
    assert cause in done.stderr and done.stderr.count("\n") == 1


def test_stop_at_error_raises_but_never_over_the_users_exception(python):
    done = python(f"""{FIND_RECORDER}
        try:
            with sampler.Profiler(stop_at_error=True, finish_timeout=0.2):
                os.kill(recorder(), signal.SIGSTOP)
        except sampler.SamplerError as error:
            print(error)
        try:
            with sampler.Profiler(stop_at_error=True):
                os.kill(recorder(), signal.SIGKILL)
                raise KeyError("mine")
        except KeyError as error:
            print(error)
    """)
    assert done.stdout.endswith("raise finish_timeout\n'mine'\n")
    assert "signal 9" in done.stderr


def test_a_recorder_that_never_starts_is_ended(python):
    python.write("slow", '#!/bin/sh\n[ "$2" = --check ] || exec sleep 60').chmod(0o755)
    script = """
        import os, sampler
        assert sampler.Profiler(start_timeout=0.3).runcall(int, "7") == 7
        assert open(f"/proc/self/task/{os.getpid()}/children").read() == ""
    """
    assert "raise start_timeout" in python(script, env={"SAMPLER_BIN": "slow"}).stderr
    assert "cannot start" in python(script, env={"SAMPLER_BIN": "missing"}).stderr


def test_an_output_that_fails_costs_neither_the_others_nor_the_result(python):
    done = python("""
        import os, sampler, shutil, work
        os.mkdir("gone")
        with sampler.Profiler(frequency=999, output=["gone/run.html", "run.pb.gz"]) as profiler:
            shutil.rmtree("gone")
            work.inside(0.05)
        assert "inside" in profiler.result.folded()
    """)
    assert "gone/run.html" in done.stderr
    assert_work("run.pb.gz", inside=1)


def test_handlers_and_finalizers_may_cut_in_anywhere(python):
    done = python("""
        import gc, sampler, signal
        profiler = sampler.Profiler(output="run.pb.gz", stop_at_error=True)
        decorated = profiler(lambda: None)
        count = {"handler": 0, "collector": 0}

        def mark(name):
            count[name] += 1
            with sampler.span(name):
                decorated()

        def on_alarm(*_):
            mark("handler")
            if count["handler"] % 100 == 50:
                profiler.save("so-far.pb.gz")
            signal.setitimer(signal.ITIMER_REAL, 0.0003)

        with profiler:
            signal.signal(signal.SIGALRM, on_alarm)
            gc.callbacks.append(lambda *_: mark("collector"))
            gc.set_threshold(50)
            on_alarm()
            kept = []
            for _ in range(20_000):
                with sampler.span("loop"):
                    kept.append([decorated()])
            signal.signal(signal.SIGALRM, lambda *_: None)
            gc.callbacks.clear()
        print(count["handler"], count["collector"])
    """)
    profile = sampler.load("run.pb.gz")
    calls = {row["name"]: row["calls"] for row in profile.totals() if row["file"] == "<span>"}
    handler, collector = map(int, done.stdout.split())
    assert calls == {"loop": 20_000, "handler": handler, "collector": collector}
    assert profile.health["warnings"] == []


def test_a_marker_made_during_a_save_counts_once(python):
    done = python("""
        import sampler, sys
        made = []
        def mark(*_):
            made.append(1)
            with sampler.span("cut in"):
                pass
        with sampler.Profiler(output="run.pb.gz") as profiler:
            sys.setprofile(mark)
            profiler.save("so-far.pb.gz")
            sys.setprofile(None)
        print(len(made))
    """)
    (row,) = (row for row in sampler.load("run.pb.gz").totals() if row["name"] == "cut in")
    assert row["calls"] == int(done.stdout)


def test_exceptions_from_a_signal_handler_never_garble_the_markers(python):
    done = python("""
        import sampler, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with sampler.Profiler(output="run.pb.gz", stop_at_error=True, max_markers=10):
            for _ in range(300):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.001)
                    while True:
                        sampler.instant("flood", text="x" * 500)
                except KeyboardInterrupt:
                    pass
            with sampler.span("last"):
                pass
    """)
    assert "unreadable" not in done.stderr
    assert "last" in [row["name"] for row in sampler.load("run.pb.gz").totals()]


def test_without_its_backend_the_code_runs_and_one_warning_says_what_to_do(user):
    done = user("""
        import sampler

        @sampler.profile(backend="ebpf")
        def double(number):
            return 2 * number

        assert [double(number) for number in range(3)] == [0, 2, 4]
        assert double.profiler.result is None
        try:
            sampler.Profiler(backend="ebpf", stop_at_error=True).start()
        except sampler.SamplerError as error:
            print(error)
    """)
    assert "sudo" in done.stdout and "sampler agent" in done.stdout
    assert done.stderr == f"sampler: {done.stdout}"


@pytest.mark.parametrize("has_agent", [True, False])
def test_an_ordinary_user_records(user, has_agent, request):
    if has_agent:
        request.getfixturevalue("agent")
    # On a crowded machine, ptrace's thread can lose its CPU for many milliseconds.
    done = user("""
        import os, sampler, work
        with sampler.Profiler(frequency=999, output="run.pb.gz", stop_at_error=True):
            work.inside(0.8)
            if os.fork() == 0:
                sampler.span("child")(work.other)(0.8)
                os._exit(0)
            os.wait()
        work.after()
    """)
    lines = done.stderr.splitlines()
    assert ["--backend ptrace" in line for line in lines] == ([] if has_agent else [True])
    assert_work(user.folder / "run.pb.gz", inside=1, other=1)
    assert "child (<span>)" in sampler.load(user.folder / "run.pb.gz").folded()
