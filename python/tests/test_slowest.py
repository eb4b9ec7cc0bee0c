"""The slowest calls against the others. The costliest function is the same in every call."""

import json
import subprocess

import pytest

import sampler
from sampler import _binary

PROGRAM = """
    import asyncio, gc, threading, time, sampler, work

    def common(): work.spin(0.008)
    def rare_work(): work.spin(0.04)
    def rare_sleep(): time.sleep(0.04)
    async def usual_await(): await asyncio.sleep(0.003)
    async def rare_await(): await asyncio.sleep(0.25)

    with sampler.Profiler(mode=MODE, output="run.pb.gz"):
"""


def run(*arguments, status=0):
    done = subprocess.run([_binary.find(), *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


def record(python, body, mode="wall"):
    python(PROGRAM.replace("MODE", repr(mode)) + body)


def compared(name):
    return json.loads(run("diff", "run.pb.gz", "--slowest", name, "--format", "json"))


def first_cause(name):
    cause = compared(name)["slowest"]["causes"][0]
    return cause["wait"] or cause["kind"], cause["name"]


@pytest.mark.parametrize(
    ("rare", "mode", "cause"),
    [
        ("rare_work", "cpu", ("running", "spin")),
        ("rare_sleep", "wall", ("sleep", "rare_sleep")),
        ("rare_sleep", "cpu", ("not_recorded", None)),
    ],
)
def test_the_rare_cause_is_named_and_not_the_costliest_function(python, rare, mode, cause):
    # The other tests' load can delay a call, so the rare cause is far above that.
    body = f"""
        for number in range(100):
            with sampler.span("request"):
                common()
                if number % 10 == 0:
                    for _ in range(4):
                        {rare}()
    """
    record(python, body, mode)
    result = compared("request")
    assert result["slowest"]["calls"] == [90, 10]
    causes = [(each["wait"] or each["kind"], each["name"]) for each in result["slowest"]["causes"]]
    assert cause in causes[:2]
    if cause[1]:
        assert result["origins"][0]["name"] == rare
    assert "common" not in [origin["name"] for origin in result["origins"]]
    assert result["total"]["change"] >= 0.15
    for ending in ("svg", "md", "txt"):
        assert "The slowest 10 of 100 calls of request" in run(
            "diff", "run.pb.gz", "--slowest", "request", "--format", ending
        )


def test_garbage_collection_is_told_from_work(python):
    body = """
        heap = [[] for _ in range(1_500_000)]
        gc.disable()
        @sampler.trace
        def request(number):
            common()
            if number % 10 == 0:
                gc.collect()
                gc.collect()
        for number in range(50):
            request(number)
    """
    record(python, body)
    causes = compared("request")["slowest"]["causes"]
    # Beside other tests, it may wait for a CPU for longer than it collects.
    assert next(each for each in causes if each["wait"] != "cpu")["kind"] == "gc"


def test_a_wait_for_the_gil_is_told(python):
    body = """
        import ctypes
        for number in range(50):
            holder = threading.Thread(target=ctypes.PyDLL(None).usleep, args=(200_000,))
            with sampler.span("request"):
                if number % 10 == 0:
                    holder.start()
                common()
                if number % 10 == 0:
                    holder.join()
    """
    record(python, body)
    assert first_cause("request")[0] == "gil"


@pytest.mark.parametrize("marked", ['sampler.span("request")', "sampler.trace"])
def test_concurrent_tasks_keep_their_own_awaits(python, marked):
    body = f"""
        @{marked}
        async def request(number):
            await usual_await()
            work.spin(0.001)
            if number % 10 == 0:
                await rare_await()
        async def client(first):
            for number in range(first, first + 30):
                await request(number)
        async def main():
            await asyncio.gather(*(client(first) for first in (0, 33, 66)))
        asyncio.run(main())
    """
    record(python, body)
    result = compared("request")
    assert result["slowest"]["calls"] == [81, 9]
    assert first_cause("request") == ("await", "rare_await")
    assert result["origins"][0]["name"] == "rare_await"
    assert result["slowest"]["causes"][0]["change"] == pytest.approx(0.25, rel=0.15)


def test_the_slow_one_of_gathered_tasks_is_named(python):
    body = """
        async def main():
            for number in range(40):
                with sampler.span("request"):
                    second = usual_await if number % 10 else rare_await
                    await asyncio.gather(usual_await(), second())
        asyncio.run(main())
    """
    record(python, body)
    assert first_cause("request") == ("await", "rare_await")


def test_a_call_that_another_task_held_up_names_that_task(python):
    body = """
        async def neighbour():
            for _ in range(5):
                rare_sleep()
        async def main():
            for number in range(40):
                task = number % 10 or asyncio.create_task(neighbour())
                with sampler.span("request"):
                    await usual_await()
        asyncio.run(main())
    """
    record(python, body)
    assert first_cause("request") == ("loop", "rare_sleep")


def test_the_spread_is_of_all_calls_also_those_off_the_timeline(python):
    output = python("""
        import asyncio, json, time, sampler
        @sampler.trace
        def nap(seconds): time.sleep(seconds)
        @sampler.trace
        async def doze(seconds):
            await asyncio.sleep(seconds / 2)
            await asyncio.sleep(seconds / 2)
        @sampler.trace
        def rows(): yield from range(3)

        lengths = {"nap": [], "doze": []}
        async def main():
            for seconds in [0.004] * 97 + [0.05, 0.1, 0.2]:
                start = time.monotonic()
                nap(seconds)
                middle = time.monotonic()
                await doze(seconds)
                lengths["nap"].append(middle - start)
                lengths["doze"].append(time.monotonic() - middle)
                list(rows())
        with sampler.Profiler(max_markers=50, output="run.pb.gz"):
            asyncio.run(main())
        print(json.dumps(lengths))
    """).stdout
    rows = {row["name"]: row for row in sampler.load("run.pb.gz").totals()}
    table = run("report", "run.pb.gz", "--traced").partition("median")[2].splitlines()[1:]
    table = {line.split()[-1]: [float(cell) for cell in line.split()[:-1]] for line in table}
    for name, lengths in json.loads(output).items():
        lengths.sort()
        truth = [sum(lengths) / 100, lengths[49], lengths[98], lengths[99]]
        found = [rows[name][f"{key}_seconds"] for key in ("mean", "median", "p99", "max")]
        assert found == pytest.approx(truth, rel=0.1)
        assert table[name] == pytest.approx([100] + [1e3 * seconds for seconds in found], rel=0.01)
    assert "median_seconds" not in rows["rows"]
    assert "generator" in run("diff", "run.pb.gz", "--slowest", "rows", status=1)
    assert "give one of doze, nap, rows" in run("diff", "run.pb.gz", "--slowest", "np", status=1)
