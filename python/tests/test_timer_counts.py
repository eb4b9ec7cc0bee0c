"""The algebra of results, and the checks that need no process."""

import pickle
import threading

import pytest

from sampler import CallgrindStats, FunctionCount, FunctionCounts, Profile, Timer
from sampler._timer.task import Task


def result(*pairs, event="Ir"):
    task = Task("f()", "", "", "python", 1)
    counts = FunctionCounts(pairs), FunctionCounts([(2 * n, name) for n, name in pairs], True)
    return CallgrindStats(task, 1, event, "instructions", Profile(b""), *counts)


def test_counts_are_sorted_pairs_with_an_algebra():
    left = FunctionCounts([(1, "a.c:f"), (5, "a.c:g"), (3, "b.c:h")])
    right = FunctionCounts([(3, "b.c:h"), (4, "a.c:f")])
    assert list(left) == [(5, "a.c:g"), (3, "b.c:h"), (1, "a.c:f")]
    assert left[-1] == FunctionCount(count=1, function="a.c:f")
    assert left[1:] == FunctionCounts([(3, "b.c:h"), (1, "a.c:f")])
    assert list(left + right) == [(6, "b.c:h"), (5, "a.c:g"), (5, "a.c:f")]
    assert list(left - right) == [(5, "a.c:g"), (-3, "a.c:f")]
    assert list(left * 0.5) == [(2, "a.c:g"), (1, "b.c:h")]
    assert 2 * left == left + left != left
    assert left.filter(lambda name: name.startswith("a.c")).sum() == 6
    assert list(left.transform(lambda name: name[:3])) == [(6, "a.c"), (3, "b.c")]
    with pytest.raises(ValueError, match="inclusive"):
        left + FunctionCounts(right, inclusive=True)
    with pytest.raises(TypeError):
        left - 1


def test_denoise_leaves_out_lookups_of_names():
    counts = result((7, "dictobject.c:lookdict_unicode_nodummy"), (2, "a.c:f"))
    assert (counts.counts(), counts.counts(denoise=True)) == (9, 2)


def test_standardized_names_match_between_builds():
    old = result((9, "/old/a.c:f.lto_priv.0"), (4, "libz.so.1.2:crc"), (1, "b.h:operator/(T)"))
    new = result((7, "/new/a.c:f.lto_priv.3"), (4, "libz.so.1.3:crc"), (2, "b.h:operator/(T)"))
    assert len(new.delta(old)) == 5
    old, new = old.as_standardized(), new.as_standardized()
    assert list(new.delta(old)) == [(1, "b.h:operator/(T)"), (-2, "a.c:f")]
    assert new.delta(old, inclusive=True)[-1] == (-4, "a.c:f")
    assert pickle.loads(pickle.dumps(new)).stats() == new.stats()
    with pytest.raises(ValueError, match="cpu-clock"):
        new.delta(result(event="cpu-clock"))


def test_reprs_show_both_ends_and_the_total():
    counts = result(*[(1000 * n, f"a.c:f{n}") for n in range(1, 51)])
    text = repr(counts.stats())
    assert "50,000  a.c:f50\n" in text and " 1,000  a.c:f1\n" in text and "30 more" in text
    assert text.endswith("Total: 1,275,000")
    assert "a.c:f25" not in text and "a.c:f25" in repr(counts.stats()[:])
    assert "stmt: f()" in repr(counts) and "1,275,000" in repr(counts)
    assert "stmt: f()" in repr(Timer("f()"))


@pytest.mark.parametrize(
    "arguments, error, words",
    [
        ({"stmt": print}, TypeError, "stmt"),
        ({"setup": None}, TypeError, "setup"),
        ({"stmt": "1 +"}, SyntaxError, "<statement>"),
        ({"stmt": "break"}, SyntaxError, "break"),
        ({"setup": "def"}, SyntaxError, "<setup>"),
        ({"language": "rust"}, ValueError, "rust"),
        ({"num_threads": 0}, ValueError, "num_threads"),
        ({"global_setup": "x = 1"}, ValueError, "global_setup"),
        ({"globals": {"x": 1}, "language": "c++"}, ValueError, "globals"),
        ({"globals": [1]}, TypeError, "globals"),
        ({"globals": {"fine": 1, "lock": [threading.Lock()]}}, ValueError, "'lock'"),
        ({"globals": {"p": type("P", (), {"__module__": "__main__"})()}}, ValueError, "'p'.*setup"),
    ],
)
def test_bad_arguments_raise_at_construction(arguments, error, words):
    with pytest.raises(error, match=words):
        Timer(**arguments)


@pytest.mark.parametrize("method", ["collect_callgrind", "collect"])
def test_bad_numbers_are_refused(method):
    for name, value in [("number", 0), ("number", 2**63), ("number", 1e3), ("repeats", -1)]:
        with pytest.raises((TypeError, ValueError), match=name):
            getattr(Timer(), method)(**{name: value})
