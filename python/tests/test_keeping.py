"""No profile is lost: not to a sudden end, a new definition, another process or a time limit."""

import gzip
import os
import re
import signal

import pytest
from judging import assert_work, children_of, is_alive, totals, wait_until

import sampler

SUDDEN_ENDS = {
    "_exit": ("os._exit(5)", 5),
    "exec": ("os.execv('/bin/true', ['true'])", 0),
    "crash": ("ctypes.string_at(0)", -signal.SIGSEGV),
    "kill": ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
}


def warnings_of(path):
    return " ".join(sampler.load(path).health["warnings"])


@pytest.mark.parametrize("name", SUDDEN_ENDS)
def test_the_recorder_writes_the_outputs_after_a_sudden_end(python, name):
    ending, status = SUDDEN_ENDS[name]
    script = f"""
        import ctypes, os, resource, sampler, signal, work
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        work.before()
        with sampler.Profiler(frequency=999, focus="inside", output=["run.folded", "run.pb.gz"]):
            work.inside(0.05)
            work.other(0.1)
            {ending}
    """
    done = python(script, status=status)
    assert_work("run.folded", inside=1)
    assert_work("run.pb.gz", inside=1, other=2)
    assert "cut short" in warnings_of("run.pb.gz")
    assert "run.folded" in done.stderr and "cut short" in done.stderr
    assert not [name for name in os.listdir() if name.endswith(".lock")]


def test_regions_and_spans_just_before_a_sudden_end_are_known(python):
    script = """
        import os, sampler, signal, work

        @sampler.profile(frequency=999, output="run.pb.gz")
        def step(then):
            with sampler.span(then.__name__ + " span"):
                then()

        def last():
            work.other(0.1)
            os.kill(os.getpid(), signal.SIGKILL)

        for _ in range(30_000):
            step(int)
        step(work.inside)
        work.after()
        step(last)
    """
    python(script, status=-signal.SIGKILL)
    assert_work("run.pb.gz", inside=1, other=1)
    profile = sampler.load("run.pb.gz")
    found = totals(profile)
    # It also has the kernel's work of ending the process.
    assert found["other"] - 3 <= found["last span"] < 1.5 * found["other"]
    assert found["inside span"] == pytest.approx(found["inside"], abs=3)
    assert profile.region_entries == 30_002


def test_a_sudden_end_between_calls_cuts_nothing_short(python):
    done = python("""
        import os, sampler, work
        sampler.profile(frequency=999, output="run.pb.gz")(work.inside)()
        sampler.profile(frequency=999)(work.other)()
        work.after()
        os._exit(0)
    """)
    assert_work("run.pb.gz", inside=1)
    assert "cut short" not in done.stderr and re.search(r"work\.py:\d+  spin", done.stderr)


def test_a_sudden_end_through_the_agent(user, agent):
    user("""
        import os, sampler, work
        with sampler.Profiler(frequency=999, output="run.pb.gz"):
            work.inside()
            os._exit(0)
    """)
    assert_work(user.folder / "run.pb.gz", inside=1)


def test_a_region_keeps_its_profile_when_the_agent_is_stopped(user, agent):
    process = user.start("""
        import sampler, sys, work
        with sampler.Profiler(frequency=999, output="run.pb.gz"):
            work.inside()
            print(flush=True)
            sys.stdin.read()
            work.after()
    """)
    process.stdout.readline()
    agent.terminate()
    assert agent.wait(60) == 0
    assert "agent was shut down" in process.communicate(timeout=60)[1]
    assert_work(user.folder / "run.pb.gz", inside=1)
    assert "agent was shut down" in warnings_of(user.folder / "run.pb.gz")


@pytest.mark.parametrize("agent", [["--max-duration=1"]], indirect=True)
def test_by_default_only_the_agents_limit_ends_a_region(user, agent):
    done = user("""
        import sampler, time, work
        with sampler.Profiler(frequency=999, output="run.pb.gz", stop_at_error=True):
            work.inside()
            time.sleep(1)
            work.after(0.4)
    """)
    assert "the agent's limit for one run is 1 s" in done.stderr
    assert_work(user.folder / "run.pb.gz", inside=1)


def test_a_new_definition_ends_the_old_ones_run(python):
    process = python.start("""
        import sampler, sys, work
        for function in (work.before, work.other):
            @sampler.profile(frequency=999, output="run.pb.gz")
            def train():
                function()
            train()

        @sampler.profile(frequency=999, output="run.pb.gz")
        def train():
            work.inside()
        train()
        print(flush=True)
        sys.stdin.read()
    """)
    process.stdout.readline()
    assert len(children_of(process.pid)) == 1
    assert process.communicate(timeout=60)[1] == ""
    assert_work("run.pb.gz", inside=1)


def test_a_factorys_closures_keep_their_own_runs(python):
    python("""
        import sampler, work
        def make(name):
            @sampler.profile(frequency=999, output=name)
            def step(function):
                function()
            return step
        first = make("first.pb.gz")
        first(work.inside)
        make("second.pb.gz")(work.after)
        first(work.other)
    """)
    assert_work("first.pb.gz", inside=1, other=1)
    assert_work("second.pb.gz", after=1)


def test_a_notebook_has_its_file_after_each_cell(python, tool):
    python.command = [str(tool("code-generators/bin/python"))]
    package = python.folder / "site"
    package.mkdir()
    (package / "sampler").symlink_to(os.path.dirname(sampler.__file__))
    script = """
        import shutil
        from IPython.core.interactiveshell import InteractiveShell
        cell = "import sampler, work\\n@sampler.profile(frequency=999, output='run.pb.gz')\\n"
        shell = InteractiveShell.instance()
        for name in ("before", "inside"):
            shell.run_cell(f"{cell}def train(): work.{name}()\\ntrain()").raise_error()
            shutil.copy("run.pb.gz", f"{name}.pb.gz")
    """
    variables = {"PYTHONPATH": "site", "IPYTHONDIR": "site", "SAMPLER_BIN": sampler._binary.find()}
    python(script, env=variables)
    assert_work("before.pb.gz", before=1)
    assert_work("inside.pb.gz", inside=1)


def test_a_cell_is_profiled_with_its_own_lines(python, tool):
    python.command = [str(tool("code-generators/bin/python"))]
    package = python.folder / "site"
    package.mkdir()
    (package / "sampler").symlink_to(os.path.dirname(sampler.__file__))
    script = """
        from IPython.core.interactiveshell import InteractiveShell
        from IPython.utils.capture import capture_output
        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext sampler").raise_error()
        cell = "%%sampler -F 999\\n\\nsize = 10**7\\ntotal = sum(range(size))  # slow\\ntotal + 1"
        with capture_output() as captured:
            assert shell.run_cell(cell).result == shell.user_ns["total"] + 1
        shown = captured.outputs[0].data
        assert shown["text/html"].startswith("<iframe")
        print(shown["text/plain"])
        with capture_output() as captured:
            assert isinstance(shell.run_cell("%%sampler\\n1 / 0").error_in_exec, ZeroDivisionError)
        assert "text/html" in captured.outputs[0].data
    """
    variables = {"PYTHONPATH": "site", "IPYTHONDIR": "site", "SAMPLER_BIN": sampler._binary.find()}
    rows = python(script, env=variables).stdout.splitlines()
    assert ".py:4  <module>" in rows[1] and rows[2].strip().endswith("# slow"), rows


def test_one_view_serves_every_output(python):
    python("""
        import sampler, work
        options = dict(own="work.py", no_source=True, by="tid", output=["run.folded", "run.html"])
        with sampler.Profiler(frequency=999, **options) as profiler:
            work.inside()
        result = profiler.result
        assert "work.py:" in str(result) and "[tid=" in result.folded() and result.diff(result)
    """)


RANK = """
    import sampler, sys, work
    print(flush=True)
    sys.stdin.readline()
    with sampler.Profiler(frequency=999, output=["run.pb.gz", "run.folded"]):
        getattr(work, sys.argv[1])()
        print(flush=True)
        sys.stdin.readline()
"""


def advance(process):
    process.stdin.write("\n")
    process.stdin.flush()
    process.stdout.readline()


@pytest.mark.parametrize("ending", ["together", "in turn", "killed"])
def test_processes_with_one_output_each_keep_their_profile(python, ending):
    first, second = (python.start(RANK, name) for name in ("inside", "other"))
    first.stdout.readline(), second.stdout.readline()
    advance(first)
    if ending == "in turn":
        advance(first)
    advance(second)
    for process in (first, second):
        if ending == "killed":
            (recorder,) = children_of(process.pid)
            process.kill()
            wait_until(lambda pid=recorder: not is_alive(pid))
    assert f"run_{second.pid}.folded" in second.communicate(timeout=60)[1]
    first.communicate(timeout=60)
    for ending in (".pb.gz", ".folded"):
        assert_work(f"run{ending}", inside=1)
        assert_work(f"run_{second.pid}{ending}", other=1)


def test_a_later_job_and_a_later_run_replace_the_output(python):
    script = """
        import sampler, sys, work
        for name in sys.argv[1:]:
            with sampler.Profiler(frequency=999, output="run.pb.gz"):
                getattr(work, name)()
    """
    assert python(script, "before").stderr == python(script, "other", "inside").stderr == ""
    assert_work("run.pb.gz", inside=1)
    assert [name for name in os.listdir() if "run" in name] == ["run.pb.gz"]


@pytest.mark.parametrize("keeps", [False, True])
def test_arguments_are_stored_only_on_request(python, keeps):
    script = f"""
        import sampler
        with sampler.Profiler(output="run.pb.gz", keep_arguments={keeps}):
            pass
    """
    python(script, "--password=hunter2")
    with gzip.open("run.pb.gz") as file:
        stored = file.read()
    assert b"script.py" in stored and (b"hunter2" in stored) == keeps
