"""Statements sampled at full speed."""

import os
import tempfile

import pytest

from sampler import SamplerError, Timer


def cost(result, function):
    return result.stats(inclusive=True).filter(lambda name: name.endswith(function)).sum()


def test_only_the_loop_is_sampled(python, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(python.folder)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    timer = Timer("inside(0.015); other(0.005)", setup="from work import *; before(0.1)")
    result = timer.collect(event="cpu-clock", number=15)
    assert (result.event, result.unit, result.number_per_run) == ("cpu-clock", "nanoseconds", 15)
    # The warm-up would add two thirds.
    assert result.counts() == pytest.approx(0.3e9, rel=0.25)
    assert cost(result, "work.py:inside") / result.counts() == pytest.approx(0.75, abs=0.1)
    assert cost(result, "work.py:before") == 0
    assert "inside (work.py)" in result.profile.folded()
    assert not os.listdir(tmp_path / "temporary")


def test_other_events_are_counted_in_their_own_unit():
    timer = Timer("with mmap(-1, 4096) as page: page[0] = 1", setup="from mmap import mmap")
    repeats = timer.collect("page-faults", number=2000, interval=10, repeats=2)
    assert [result.counts() for result in repeats] == pytest.approx([2000, 2000], rel=0.05)


def test_cpp_runs_for_about_a_second_by_default():
    function = "__attribute__((noinline)) void churn(long n) { while (n--) sampler::keep(n); }"
    result = Timer("churn(1000);", global_setup=function, language="c++").collect("cpu-clock")
    assert result.number_per_run > 1000
    assert 0.05e9 < result.counts() < 10e9
    assert cost(result, "<global_setup>:churn") > 0.9 * result.counts()


def test_an_ordinary_user_samples_alone_and_through_the_agent(user, request):
    code = """
        import sampler
        result = sampler.Timer("work.inside(0.5)", "import work").collect("cpu-clock", number=1)
        print(result.stats(inclusive=True).filter(lambda name: "inside" in name).sum())
    """
    assert int(user(code).stdout) == pytest.approx(0.5e9, rel=0.3)
    request.getfixturevalue("agent")
    assert int(user(code).stdout) == pytest.approx(0.5e9, rel=0.3)


@pytest.mark.parametrize(
    "statement, setup, words",
    [
        ("pass", "import no_such_module", r"(?s)<setup>.*ModuleNotFoundError"),
        ("sys.exit(0)", "import sys", r"(?s)<statement>.*SystemExit"),
        ("os.kill(os.getpid(), 9)", "import os", "Killed"),
        ("os._exit(7)", "import os, time\nif not os.fork(): time.sleep(600)", "exit status 7"),
        ("1 / next(left)", "left = iter([1, 0])", r"(?s)<statement>.*ZeroDivisionError"),
    ],
)
def test_a_failure_raises_with_its_cause(statement, setup, words):
    with pytest.raises(SamplerError, match=words):
        Timer(statement, setup).collect(number=1)


def test_an_unknown_event_is_refused():
    with pytest.raises(ValueError, match="no-such-event"):
        Timer().collect("no-such-event")
