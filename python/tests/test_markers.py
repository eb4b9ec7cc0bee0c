"""Spans, instants and counters."""

import pytest
from judging import assert_work, events, totals

import sampler


def test_markers_share_a_timeline_and_spans_label_samples(python):
    done = python("""
        import os, sampler, threading, work
        sampler.instant("too early")
        with sampler.Profiler(frequency=999, output=["run.pb.gz", "run.trace.json"]):
            for shard in range(2):
                with sampler.span("load", shard=shard, name="train"):
                    work.inside(0.05)
            sampler.span("rest")(work.other)()
            sampler.counter("loss", 0.31)
            sampler.instant("checkpoint", step=7)
            sampler.log_var("rate", 3)
            sampler.log_var("shape", [2, "x"])
            thread = threading.Thread(target=sampler.instant, args=["aside"], name="loader")
            thread.start(), thread.join()
        sampler.instant("too late")
        print(os.getpid(), thread.native_id)
    """)
    pid, tid = map(int, done.stdout.split())
    loads = events("run.trace.json", cat="span", name="load", pid=pid, tid=pid)
    assert [load["args"] for load in loads] == [{"shard": n, "name": "train"} for n in (0, 1)]
    assert all(load["dur"] >= 50_000 for load in loads)
    counters = {
        event["name"]: [*event["args"].values()] for event in events("run.trace.json", ph="C")
    }
    assert counters == {"loss": [0.31], "rate": [3]}
    instants = {event["name"]: event for event in events("run.trace.json", ph="i")}
    assert instants.keys() == {"checkpoint", "shape", "aside"}
    assert instants["checkpoint"]["args"] == {"step": 7}
    assert instants["checkpoint"]["ts"] > loads[1]["ts"] + loads[1]["dur"]
    assert instants["shape"]["args"] == {"value": [2, "x"]}
    assert instants["aside"]["tid"] == tid
    assert events("run.trace.json", name="thread_name", tid=tid)[0]["args"]["name"] == "loader"

    profile = sampler.load("run.pb.gz")
    (row,) = (row for row in profile.totals() if row["name"] == "load")
    assert (row["file"], row["calls"]) == ("<span>", 2)
    assert row["total"] == pytest.approx(totals(profile)["inside"], abs=3)
    exact = {key[2]: value for key, value in profile.stats(traced=True).stats.items()}
    assert exact["load"][:2] == (2, 2) and exact["load"][3] >= 0.1
    assert not profile.overflow


def test_a_span_in_a_task_labels_only_that_tasks_samples(python):
    python("""
        import asyncio, contextlib, sampler, work

        @contextlib.contextmanager
        def phase(name):
            with sampler.span(name):
                yield

        async def first():
            with phase("first span"):
                for _ in range(2):
                    work.inside(0.04)
                    await asyncio.sleep(0)

        @sampler.span("second span")
        async def second():
            for _ in range(2):
                work.other(0.04)
                await asyncio.sleep(0)

        async def main():
            await asyncio.gather(first(), second())

        with sampler.Profiler(frequency=999, focus="first span", output="run.pb.gz") as profiler:
            asyncio.run(main())
        profiler.save("focused.folded")
    """)
    assert_work("focused.folded", inside=1)
    found = totals("run.pb.gz")
    assert found["second span"] == pytest.approx(found["other"], abs=5)


def test_no_value_breaks_the_program_or_costs_another_marker(python):
    done = python(r"""
        import decimal, sampler, work

        class Broken:
            def __repr__(self): raise RuntimeError
            def __float__(self): raise RuntimeError

        loop = []
        loop.append(loop)
        changing = [1]
        values = [Broken(), float("nan"), 10**5000, loop, {(1, 2): b"\xff"}, "\udc80\n\""]
        values += ["x" * 10**6, [["\U0001f600" * 999] * 99] * 9]
        values += [changing, None, decimal.Decimal("1.5")]
        with sampler.Profiler(output="run.trace.json", stop_at_error=True):
            for value in values:
                with sampler.span("span", value=value), sampler.span(value):
                    sampler.instant("instant", value=value)
                    sampler.counter("counter", value)
                    sampler.log_var("variable", value)
            changing.append(2)
            work.spin(0.02)
    """)
    assert done.stderr == ""
    for name in ("instant", "counter", "variable"):
        assert len(events("run.trace.json", name=name)) == 11
    assert len(events("run.trace.json", cat="span")) == 22
    values = [event["args"].get("value") for event in events("run.trace.json", name="instant")]
    assert values[:2] == ["<Broken, whose repr raised RuntimeError>", "nan"]
    assert values[8] == [1]
    assert len(events("run.trace.json", name="counter", ph="C")) == 1


def test_the_ring_keeps_the_newest_markers_and_flags_the_loss(python):
    python("""
        import sampler
        with sampler.Profiler(max_markers=100, output=["run.pb.gz", "run.trace.json"]):
            for index in range(5000):
                with sampler.span("step", index=index):
                    pass
    """)
    kept = [event["args"]["index"] for event in events("run.trace.json", name="step", cat="span")]
    assert sorted(kept) == list(range(4900, 5000))
    profile = sampler.load("run.pb.gz")
    assert profile.overflow
    assert [row["calls"] for row in profile.totals() if row["name"] == "step"] == [5000]


def test_with_no_profiler_markers_do_not_look_at_their_values():
    class Watched:
        def __repr__(self):
            looks.append(self)
            return ""

    looks = []
    with sampler.span("span", value=Watched()):
        sampler.instant("instant", value=Watched())
        sampler.counter("counter", Watched())
        sampler.log_var("variable", Watched())
    assert looks == []
