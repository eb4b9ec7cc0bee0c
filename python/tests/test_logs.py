"""The timeline's optional sources."""

import pytest
from judging import events

import sampler

TRACE = "out.trace.json"


def test_collections_are_slices_and_the_callback_goes_again(python):
    python("""
        import gc, sampler
        gc.disable()
        with sampler.Profiler(log_gc=True, output="out.trace.json"):
            loop = []
            loop.append(loop)
            del loop
            with sampler.span("around"):
                gc.collect()
        assert gc.callbacks == []
    """)
    [collection], [span] = events(TRACE, cat="gc"), events(TRACE, cat="span")
    assert collection["args"]["generation"] == 2 and collection["args"]["collected"] >= 1
    assert span["ts"] <= collection["ts"] and 0 < collection["dur"] <= span["dur"]


def test_print_prints_as_before(python):
    done = python("""
        import builtins, io, sys, sampler
        class Once:
            texts = ["once"]
            def __str__(self): return self.texts.pop()
        original, file = print, io.StringIO()
        with sampler.Profiler(log_print=True, output="out.trace.json"):
            print("a", Once(), sep="-", flush=True)
            print("b", file=file, end="!")
            print("c" * 1000, file=file)
            try:
                print("d", sep=3)
            except TypeError:
                kept = print
        kept("after")
        assert builtins.print is original and file.getvalue() == "b!" + "c" * 1000 + "\\n"
    """)
    assert done.stdout == "a-once\nafter\n"
    assert [event["name"] for event in events(TRACE, cat="print")] == ["a-once", "b!", "c" * 200]


def test_a_print_that_the_program_put_on_top_stays(python):
    done = python("""
        import builtins, sampler
        profiler = sampler.Profiler(log_print=True, output="out.trace.json")
        with profiler:
            below = print
            builtins.print = lambda *values, **options: below("mine:", *values, **options)
        with profiler:
            print("a")
    """)
    assert done.stdout == "mine: a\n"
    assert [event["name"] for event in events(TRACE, cat="print")] == ["mine: a"]


@pytest.mark.parametrize(
    ("patterns", "names"),
    [(True, ["app.one", "open", "app.two"]), (r"app\..*", ["app.one", "app.two"])]
    + [(["open", "app"], ["open"])],
)
def test_audit_events_are_the_programs_own(python, patterns, names):
    python(f"""
        import sys, sampler
        class Auditing:
            def __repr__(self):
                sys.audit("app.again", self)
                return "auditing"
        def work():
            sys.audit("app.one", Auditing())
            open("work.py").close()
            sys.audit("app.two")
        options = dict(log_audit={patterns!r}, trace_files="script.py", log_args=True)
        with sampler.Profiler(output="out.trace.json", **options):
            work()
        with sampler.Profiler(output="off.trace.json"):
            work()
    """)
    found = events(TRACE, cat="audit")
    assert [event["name"] for event in found] == names
    assert found[0]["args"]["args"][0] == ("'work.py'" if names == ["open"] else "auditing")
    assert events("off.trace.json", cat="audit") == []


@pytest.mark.parametrize("wrong", [3, [None], "("])
def test_a_wrong_pattern_raises_at_construction(wrong):
    with pytest.raises((TypeError, ValueError), match="log_audit"):
        sampler.Profiler(log_audit=wrong)


@pytest.mark.parametrize("log_async", [True, False])
def test_each_task_gets_a_named_track(python, log_async):
    python(f"""
        import asyncio, sampler
        @sampler.trace
        async def job(name):
            with sampler.span(name):
                await asyncio.sleep(0.01)
        async def main():
            await asyncio.gather(*(asyncio.create_task(job(name), name=name) for name in "AB"))
        with sampler.Profiler(log_async={log_async}, output="out.trace.json"):
            asyncio.run(main())
    """)
    names = {event["tid"]: event["args"]["name"] for event in events(TRACE, name="thread_name")}
    assert {span["name"]: names[span["tid"]] for span in events(TRACE, cat="span")} == {
        "A": "A",
        "B": "B",
    }
    tracks = [names[call["tid"]] for call in events(TRACE, cat="call")]
    assert sorted(tracks) == (list("AABB") if log_async else ["MainThread"] * 4)


def test_log_torch_warns_without_pytorch(python):
    done = python("""
        import sys, sampler, work
        sys.modules["torch"] = None
        with sampler.Profiler(log_torch=True, output="out.pb.gz"):
            work.inside()
    """)
    assert "PyTorch cannot be imported" in done.stderr
    assert "inside" in sampler.load("out.pb.gz").folded()
