"""Child processes: their samples and markers, and that they leave the parent's run alone."""

from pathlib import Path

import pytest
from judging import assert_work, events, totals

import sampler


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_children_are_covered_with_their_markers(python, method):
    python.write("traced.py", "def leaf(): pass")
    done = python(f"""
        import multiprocessing, os, sampler, traced, work

        def job(_):
            with sampler.span("job"):
                work.inside(0.05)
            traced.leaf()
            return os.getpid()

        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            # This starts the fork server, before the run.
            early = context.Process(target=int)
            early.start(), early.join()
            outputs = ["run.pb.gz", "run.trace.json"]
            with sampler.Profiler(frequency=999, output=outputs, trace_files="traced.py"):
                pool = context.Pool(2)
                print(*pool.map(job, range(2)))
            # The workers outlive the run, and come to no harm.
            pool.map(job, range(2))
            pool.terminate()
    """)
    assert done.stderr == ""
    pids = sorted(map(int, done.stdout.split()))
    for fields in ({"cat": "span", "name": "job"}, {"cat": "call", "name": "leaf"}):
        marked = events("run.trace.json", **fields)
        assert sorted(event["pid"] for event in marked) == pids
        assert all(event["tid"] == event["pid"] for event in marked)
    assert_work("run.pb.gz", inside=1)
    found = totals("run.pb.gz")
    assert found["job"] >= found["inside"] == pytest.approx(100, rel=0.25)


def test_a_subprocess_joins_when_it_imports_the_package(python):
    done = python("""
        import os, sampler, subprocess, sys
        child = "import os, sampler, work; work.inside(); sampler.instant('last'); os.abort()"
        environment = dict(os.environ)
        with sampler.Profiler(frequency=999, output=["run.pb.gz", "run.trace.json"]):
            subprocess.run([sys.executable, "-c", child.replace("abort()", "kill(os.getpid(), 9)")])
            stale = dict(os.environ)
        assert dict(os.environ) == environment
        late = "import sampler; sampler.instant('late')"
        subprocess.run([sys.executable, "-c", late], env=stale, check=True)
    """)
    assert done.stderr == ""
    assert_work("run.pb.gz", inside=1)
    assert [event["name"] for event in events("run.trace.json", ph="i")] == ["last"]


def test_a_child_in_another_folder_traces_the_files_that_its_parent_meant(python):
    (python.folder / "app[1]").mkdir()
    python.write("app[1]/near.py", "def near(): pass")
    python("""
        import os, sampler, subprocess, sys
        child = "import sys, sampler; sys.path.append(sys.argv[1]); import near; near.near()"
        with sampler.Profiler(trace_files="app?1?/*.py", output="run.trace.json"):
            command = [sys.executable, "-c", child, os.path.abspath("app[1]")]
            subprocess.run(command, cwd="/", check=True)
    """)
    assert len(events("run.trace.json", cat="call", name="near")) == 1


def test_a_forked_child_neither_stops_nor_writes_its_parents_run(python):
    done = python("""
        import os, sampler, signal, sys, work
        profiler = sampler.Profiler(frequency=999, output=["run.pb.gz", "run.trace.json"])
        with profiler, sampler.span("around"):
            sampler.instant("buffered")
            pid = os.fork()
            if pid == 0:
                assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
                with profiler:
                    work.other()
                profiler.save()
                sampler.instant("child")
                sys.exit()
            assert os.waitpid(pid, 0)[1] == 0
            assert not os.path.exists("run.pb.gz")
            work.inside()
    """)
    assert done.stderr == ""
    assert_work("run.pb.gz", inside=1, other=1)
    assert [event["name"] for event in events("run.trace.json", ph="i")] == ["buffered", "child"]
    assert len(events("run.trace.json", cat="span")) == 1


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_writes_only_a_file_that_has_its_pid(python, method):
    done = python(f"""
        import multiprocessing, os, sampler, work

        @sampler.profile(frequency=999, output="shared.pb.gz")
        @sampler.profile(frequency=999, output="own.v2.pb.gz", pid_suffix=True)
        def job(function):
            function(0.05)

        if __name__ == "__main__":
            job(work.inside)
            worker = multiprocessing.get_context({method!r}).Process(target=job, args=[work.other])
            worker.start(), worker.join()
            assert not os.path.exists("shared.pb.gz")
            print(os.getpid(), worker.pid)
    """)
    parent, worker = done.stdout.split()
    assert len(list(Path().glob("*.pb.gz"))) == 3
    assert_work(f"own.v2_{parent}.pb.gz", inside=1)
    assert_work(f"own.v2_{worker}.pb.gz", other=1)


def test_forks_during_a_flood_of_markers_lose_and_repeat_none(python):
    python("""
        import os, sampler, threading, warnings
        warnings.simplefilter("ignore")

        def flood():
            for _ in range(20_000):
                with sampler.span("flood"):
                    pass

        with sampler.Profiler(output="run.pb.gz", stop_at_error=True):
            threads = [threading.Thread(target=flood) for _ in range(2)]
            for thread in threads:
                thread.start()
            for _ in range(10):
                pid = os.fork()
                if pid == 0:
                    with sampler.span("child"):
                        pass
                    os._exit(0)
                os.waitpid(pid, 0)
            for thread in threads:
                thread.join()
    """)
    rows = sampler.load("run.pb.gz").totals()
    calls = {row["name"]: row["calls"] for row in rows if row["file"] == "<span>"}
    assert calls == {"flood": 40_000, "child": 10}
