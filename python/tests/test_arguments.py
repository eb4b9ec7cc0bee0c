"""The arguments of `Profiler`, and the members of `Profile`."""

import html.parser
import json
import pstats
from pathlib import Path

import pytest
from judging import assert_work, events, totals

import sampler


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"event": "cyclez"}, "cyclez"),
        ({"frequency": -1}, "frequency"),
        ({"frequency": 99, "interval": 1e7}, "interval"),
        ({"frequency": [99]}, "frequency"),
        ({"mode": "gpu"}, "off-cpu"),
        ({"max_depth": 10**6}, "depth"),
        ({"frames": "java"}, "python"),
        ({"focus": "("}, "focus"),
        ({"include_files": "["}, "include"),
        ({"output": "run.doc"}, "run.doc"),
        ({"output": "missing/run.html"}, "folder"),
        ({"output": 7}, "output"),
        ({"max_duration": 0}, "duration"),
        ({"start_timeout": float("nan")}, "start_timeout"),
        ({"finish_timeout": "soon"}, "finish_timeout"),
        ({"max_markers": 0}, "markers"),
        ({"min_duration": -1}, "duration"),
        ({"condition": True}, "condition"),
        ({"trace_files": [7]}, "trace_files"),
        ({"plugins": [object()]}, "support_version"),
        ({"plugins": ["no_such_module --x"]}, "no_such_module"),
        ({"plugins": ["json"]}, "get_vizplugin"),
        ({"frequenzy": 99}, "frequenzy"),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_a_bad_argument_raises_at_construction(arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        sampler.Profiler(**arguments)


def test_sampling_arguments_reach_the_recorder(python):
    script = """
        import sampler, time, work

        def deep(depth):
            deep(depth - 1) if depth else work.inside(0.05)

        with sampler.Profiler(
            event=["cpu-clock", "page-faults"], tags={"build": 14, "-nightly": None},
            record_env=["FLAVOUR", "UNSET"], max_depth=20, output="events.totals.json",
        ) as profiler:
            deep(50)
        assert profiler.result.tags == {"build": "14", "-nightly": None}
        assert profiler.result.environment == {"FLAVOUR": "mild"}
        assert profiler.result.health["truncated"] > 5

        with sampler.Profiler(mode="wall", interval="2ms", tags="a=b", output="wall.pb.gz"):
            (lambda: time.sleep(0.2))()
    """
    python(script, env={"FLAVOUR": "mild"})
    run = json.loads(Path("events.totals.json").read_text())["run"]
    assert [event["name"] for event in run["events"]] == ["cpu-clock", "page-faults"]
    assert sampler.load("wall.pb.gz").tags == {"a": "b"}
    assert totals("wall.pb.gz")["<lambda>"] > 180_000


def test_views_shape_the_result_and_the_recording_keeps_everything(python):
    python("""
        import sampler, work
        outputs = ["run.folded", "run.pb.gz"]
        with sampler.Profiler(
            interval="1ms", frames="python", focus="inside|other", ignore="other",
            include_files="*.py", exclude_files=["script.py"], output=outputs,
        ) as profiler:
            work.before(0.05), work.inside(0.05), work.other(0.05)
        assert profiler.result.folded() == open("run.folded").read()
    """)
    assert {row["name"] for row in sampler.load("run.folded").totals()} >= {"inside", "spin"}
    lines = [line.rpartition(" ") for line in Path("run.folded").read_text().splitlines()]
    counts = {stack.partition(";")[2]: int(count) for stack, _, count in lines}
    # Now and then a sample lands in `inside` itself, on its way to or from `spin`.
    assert counts.pop("inside (work.py)", 0) <= 2
    assert counts.keys() == {"inside (work.py);spin (work.py)"}
    assert_work("run.pb.gz", before=1, inside=1, other=1)


def test_max_duration_ends_sampling_and_keeps_the_profile(python):
    done = python("""
        import sampler, time, work
        with sampler.Profiler(frequency=999, max_duration=0.5, output="run.pb.gz"):
            work.inside(0.03)
            time.sleep(0.7)
            work.after(0.05)
    """)
    assert done.stderr.count("raise max_duration") == 1
    assert_work("run.pb.gz", inside=1)


def test_tracing_and_log_arguments_reach_their_hooks(python):
    python.write("traced.py", "import time\ndef nap(seconds): return time.sleep(seconds) or 'up'")
    python("""
        import gc, pathlib, sampler, sys, traced
        with sampler.Profiler(
            trace_files=pathlib.Path("traced.py"), log_args=True, log_return=True, log_c_calls=True,
            min_duration=0.05, log_gc=True, log_print=True, log_audit={"mine"},
            output="run.trace.json",
        ) as profiler:
            traced.nap(0), traced.nap(0.06), gc.collect(), print("text"), sys.audit("mine")
        assert [row["calls"] for row in profiler.result.totals() if row["name"] == "nap"] == [2]
    """)
    (nap,) = events("run.trace.json", cat="call", name="nap")
    assert nap["args"].items() >= {"seconds": "0.06", "return": "'up'"}.items()
    assert len(events("run.trace.json", cat="call", name="time.sleep")) == 1
    assert {event.get("cat") for event in events("run.trace.json")} >= {"gc", "print", "audit"}


def test_the_members_of_a_profile(python):
    python("""
        import sampler, work
        profiler = sampler.Profiler(frequency=999)
        profiler.runcall(work.inside)
        profiler.save("base.pb.gz")
        with profiler, sampler.span('"><script>alert(1)</script>'):
            work.inside(), work.other(0.2)
        profiler.save("new.pb.gz")
    """)
    base, new = sampler.load("base.pb.gz"), sampler.load(Path("new.pb.gz"))
    rows = {row["name"]: row for row in new.totals()}
    assert rows["other"].file.endswith("work.py")
    assert rows["other"].self < rows["other"].total == pytest.approx(200, rel=0.25)
    counts = [int(line.rpartition(" ")[2]) for line in new.folded().splitlines()]
    assert sum(counts) == new.health["complete"] + new.health["truncated"]

    stats = new.stats()
    assert isinstance(stats, pstats.Stats)
    (other,) = (figures for key, figures in stats.stats.items() if key[2] == "other")
    assert other[3] == pytest.approx(0.2, rel=0.25)
    assert base.stats(traced=True).total_tt == 0

    verdicts = {row["name"]: row["total_verdict"] for row in new.diff(base)}
    assert verdicts["other"] == "new"
    assert {row["name"]: row["total_verdict"] for row in base.diff("new.pb.gz")}["other"] == "gone"

    for name in ("run.pstats", "run.callgrind", "-run.folded"):
        new.save(name)
        assert_work(name, inside=1, other=2)
    with pytest.raises(ValueError, match="run.doc"):
        new.save("run.doc")

    tags = []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(new._repr_html_())
    ((tag, attributes),) = tags
    new.save("run.html")
    assert tag == "iframe" and "allow-same-origin" not in attributes["sandbox"]
    assert attributes["srcdoc"] == Path("run.html").read_text("utf-8")


def test_load_names_a_file_that_is_no_profile():
    Path("notes.txt").write_text("some words\n")
    with pytest.raises(sampler.SamplerError, match="notes.txt"):
        sampler.load("notes.txt")
    with pytest.raises(FileNotFoundError):
        sampler.load("missing.pb.gz")


def test_labels_filter_and_split_the_result(python):
    done = python("""
        import threading, sampler, work

        wanted = {"thread": "first"}
        with sampler.Profiler(frequency=999, where=wanted, by="thread") as profiler:
            for name, target in ("first", work.inside), ("second", work.other):
                thread = threading.Thread(name=name, target=target)
                thread.start()
                thread.join()
        print(profiler.result.folded(), end="")
    """)
    assert "inside (work.py)" in done.stdout and "other (work.py)" not in done.stdout
    assert {line.split(";")[1] for line in done.stdout.splitlines()} == {"[thread=first]"}
