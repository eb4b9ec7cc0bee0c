"""The ways to say what is profiled."""

import asyncio
import inspect
import os
import signal
import types
from pathlib import Path

import pytest
from judging import assert_work, children_of, totals, wait_until

import sampler


def test_a_block_holds_nothing_from_before_or_after(python):
    python("""
        import sampler, work
        work.before()
        assert sampler.current() is None
        with sampler.Profiler(frequency=999, output=["run.pb.gz", "run.html"]) as profiler:
            assert sampler.current() is profiler and profiler.result is None
            work.inside()
        assert "<html" in open("run.html").read()
        work.after()
        assert sampler.current() is None and profiler.run_id > 0
        profiler.save("later.pb.gz")
    """)
    assert_work("later.pb.gz", inside=1)
    # The first instant counts: 0.1 s at 999 Hz.
    assert totals("run.pb.gz")["inside"] == pytest.approx(100, rel=0.25)


def test_start_and_stop_nest_and_a_later_start_is_a_new_run(python):
    python("""
        import os, sampler, work
        profiler = sampler.Profiler(frequency=999, output="run.pb.gz")
        assert profiler.stop() == 0
        assert [profiler.start(), profiler.start(), profiler.stop()] == [1, 2, 1]
        work.inside()
        profiler.save("so-far.pb.gz")
        work.other()
        assert not os.path.exists("run.pb.gz")
        assert profiler.stop() == 0
        first, first_id = profiler.result, profiler.run_id
        profiler.start()
        work.after()
        profiler.stop()
        assert profiler.run_id != first_id
        first.save("first.pb.gz")
    """)
    assert_work("so-far.pb.gz", inside=1)
    assert_work("first.pb.gz", inside=1, other=1)
    assert_work("run.pb.gz", after=1)


def test_run_runctx_and_runcall(python):
    python("""
        import sampler, work
        profiler = sampler.Profiler(frequency=999)
        profiler.run("work.inside(0.05); answer = 42").save("run.pb.gz")
        assert answer == 42
        names = {}
        profiler.runctx("x = f(0.05)", {"f": work.other}, names).save("runctx.pb.gz")
        assert names == {"x": None}
        called = profiler.runcall(lambda a, function: work.after(a) or function, 0.05, function=7)
        assert called == 7
        profiler.save("runcall.pb.gz")
    """)
    assert_work("run.pb.gz", inside=1)
    assert_work("runctx.pb.gz", other=1)
    assert_work("runcall.pb.gz", after=1)


def test_a_decorator_sets_up_once_and_writes_all_calls_at_exit(python):
    python("""
        import os, sampler, work

        @sampler.profile(frequency=999, output="run.pb.gz")
        def step(work_to_do=None):
            if work_to_do:
                work_to_do(0.05)
            return sampler.current().run_id

        first = step(work.inside)
        work.before(0.05)
        assert {step() for _ in range(10_000)} == {first}
        so_far = step.profiler.result
        so_far.save("so-far.pb.gz")
        assert step.profiler.result is so_far
        step(work.other), work.after(0.05), step(work.other)
        assert "other" in step.profiler.result.folded() and not os.path.exists("run.pb.gz")
        os.chdir("/")
    """)
    assert_work("so-far.pb.gz", inside=1)
    assert_work("run.pb.gz", inside=1, other=2)


def test_a_bare_decorator_prints_the_top_functions_at_exit(python):
    done = python("""
        import sampler, work

        @sampler.profile
        def step():
            work.inside()

        step()
    """)
    assert "spin" in done.stderr and done.stdout == ""


def test_only_the_steps_of_generators_are_regions(python):
    python("""
        import asyncio, sampler, work
        profiler = sampler.Profiler(frequency=999, output="run.pb.gz")

        class Job:
            @profiler
            def items(self):
                for _ in range(2):
                    yield work.inside(0.04)

            @profiler
            @classmethod
            async def async_items(cls):
                for _ in range(2):
                    await asyncio.sleep(0)
                    yield work.other(0.04)

        async def helper():
            work.after(0.08)

        @profiler
        async def waits():
            await asyncio.create_task(helper())

        async def main():
            async for _ in Job.async_items():
                work.before(0.04)
            await waits()

        for _ in Job().items():
            work.before(0.04)
        asyncio.run(main())
        profiler.close()
        assert open("run.pb.gz", "rb").read()
    """)
    assert_work("run.pb.gz", inside=1, other=1, after=1)


@pytest.mark.parametrize("decorate", [sampler.noprofile, sampler.span("name")], ids=["np", "span"])
def test_decorated_functions_keep_their_kind_and_protocol(decorate):
    log = []

    def items(first):
        """Text."""
        try:
            log.append((yield first))
        except KeyError:
            yield "caught"
        finally:
            log.append("closed")
        return "result"

    async def async_items():
        try:
            log.append((yield 1))
            yield 2
        except KeyError:
            yield "caught"
        finally:
            await asyncio.sleep(0)
            log.append("closed")

    async def waits():
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            return "cancelled"

    items, async_items, waits = map(decorate, (items, async_items, waits))
    assert inspect.isgeneratorfunction(items) and inspect.isasyncgenfunction(async_items)
    assert inspect.iscoroutinefunction(waits)
    assert (items.__doc__, str(inspect.signature(items))) == ("Text.", "(first)")

    sent, thrown = items(1), items(2)
    assert [next(sent), next(thrown), thrown.throw(KeyError())] == [1, 2, "caught"]
    thrown.close()
    with pytest.raises(StopIteration, match="result"):
        sent.send("sent")
    assert log == ["closed", "sent", "closed"]
    log.clear()

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: log.append(context))
        stream = async_items()
        steps = [await stream.asend(None), await stream.asend("sent")]
        assert [*steps, await stream.athrow(KeyError())] == [1, 2, "caught"]
        task = asyncio.create_task(waits())
        await asyncio.sleep(0)
        task.cancel()
        assert await task == "cancelled"
        return stream  # The loop closes it.

    asyncio.run(main())
    assert log == ["sent", "closed"]


@pytest.mark.parametrize("decorate", [sampler.noprofile, sampler.span("name"), sampler.trace])
def test_a_generator_that_is_a_coroutine_can_still_be_awaited(decorate):
    @decorate
    @types.coroutine
    def pause():
        yield
        return "resumed"

    async def main():
        return await pause()

    assert asyncio.run(main()) == "resumed"


def test_threads_are_covered_and_their_regions_may_overlap(python):
    python("""
        import sampler, threading, work
        profiler = sampler.Profiler(frequency=999, output="run.pb.gz")
        entered, left = threading.Event(), threading.Event()

        def outlasts():
            with profiler:
                entered.set()
                left.wait()
                work.other()

        with profiler:
            plain = threading.Thread(target=work.inside)
            plain.start(), plain.join()
            thread = threading.Thread(target=outlasts)
            thread.start(), entered.wait()
        left.set(), thread.join()
        work.after()
    """)
    assert_work("run.pb.gz", inside=1, other=1)


def test_two_profilers_each_get_their_own_regions(python):
    python("""
        import sampler, work
        with sampler.Profiler(frequency=999, output="outer.pb.gz") as outer:
            work.inside()
            with sampler.Profiler(frequency=999, output="inner.pb.gz") as inner:
                assert sampler.current() is inner
                with sampler.span("both"):
                    work.other()
            assert sampler.current() is outer
    """)
    assert_work("outer.pb.gz", inside=1, other=1)
    assert_work("inner.pb.gz", other=1)
    assert totals("outer.pb.gz")["both"] > 50 < totals("inner.pb.gz")["both"]


def test_a_condition_that_is_false_or_raises_skips_regions(python):
    done = python("""
        import sampler, work
        wanted = [False]

        @sampler.profile(frequency=999, output="run.pb.gz", condition=lambda: wanted[0])
        def step(function):
            function(0.05)
            return "ran"

        assert step(work.before) == "ran" and step.profiler.run_id is None
        assert [step.profiler.start(), step.profiler.stop()] == [0, 0]
        wanted[0] = True
        step(work.inside)
        sampler.Profiler.condition(lambda: False)
        step(work.other)
        sampler.Profiler.condition(None)
        step(work.inside)
        wanted.clear()
        assert step(work.after) == step(work.after) == "ran"
    """)
    assert_work("run.pb.gz", inside=1)
    assert done.stderr.count("the condition raised IndexError") == 1


def test_noprofile_leaves_out_only_its_own_thread(python):
    python("""
        import asyncio, sampler, threading, work
        profiler = sampler.Profiler(frequency=999, output="run.pb.gz")

        @sampler.noprofile
        async def muted():
            work.after(0.04)
            await asyncio.create_task(neighbour())
            work.after(0.04)

        async def neighbour():
            work.inside()

        with sampler.noprofile():
            profiler.start()
            with sampler.noprofile():
                thread = threading.Thread(target=work.other)
                thread.start(), thread.join()
            work.before(0.04)
        sampler.noprofile()(work.before)(0.04)
        asyncio.run(muted())
        profiler.stop()
    """)
    assert_work("run.pb.gz", inside=1, other=1)


@pytest.mark.parametrize("output", ["run.pb.gz", None])
def test_after_install_signals_start_and_stop(python, output):
    process = python.start(f"""
        import sampler, sys, work
        sampler.Profiler(frequency=999, output={output!r}).install()
        print(flush=True)
        for line in sys.stdin:
            getattr(work, line.strip())(0.05)
            print(flush=True)
    """)

    def have_it_run(function):
        print(function, file=process.stdin, flush=True)
        process.stdout.readline()

    process.stdout.readline()
    os.kill(process.pid, signal.SIGUSR2)
    have_it_run("before")
    for _ in range(2):
        os.kill(process.pid, signal.SIGUSR1)
        have_it_run("inside")
    os.kill(process.pid, signal.SIGUSR2)
    have_it_run("after")
    wait_until(lambda: not children_of(process.pid))
    (path,) = Path().glob(output or "sampler-script-*.pb.gz")
    assert_work(path, inside=1)
    assert sampler.load(path).region_entries is None
    assert process.communicate() == ("", "") and process.returncode == 0
