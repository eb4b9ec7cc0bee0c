"""Python statements under valgrind."""

import collections
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from sampler import SamplerError, Timer

SORTING = Timer("sorted(data)", setup="data = list(range(1000))", globals={}, language="python")


@pytest.fixture(scope="module")
def sorting():
    counts = SORTING.collect_callgrind(number=100, retain_out_file=True)
    yield counts
    counts.out_file.unlink()


def annotated(path, inclusive):
    """By function, without the file: callgrind_annotate lists inlined code under its own file."""
    options = ["--threshold=100", "--auto=no", f"--inclusive={'yes' if inclusive else 'no'}"]
    text = subprocess.check_output(["callgrind_annotate", *options, path], text=True)
    rows = collections.defaultdict(list)
    pattern = r"^ *([\d,]+) \(.*?%\) +[^:\n]*:(.*?)(?: \[/.*\])?$"
    for count, name in re.findall(pattern, text, re.MULTILINE):
        rows["loop" if name.startswith("0x00000019") else name].append(int(count.replace(",", "")))
    return rows


def by_function(counts):
    return {name: n for n, name in counts.transform(lambda name: name.partition(":")[2])}


def test_counts_agree_with_callgrind_annotate(sorting):
    own = collections.Counter()
    for name, counts in annotated(sorting.out_file, inclusive=False).items():
        own[name.partition("'")[0]] += sum(counts)
    assert by_function(sorting.stats()) == own
    assert sorting.counts() == sum(own.values())
    # A function's own row holds its whole cost, and those of inlined code only parts of it.
    totals = annotated(sorting.out_file, inclusive=True)
    inclusive = by_function(sorting.stats(inclusive=True))
    assert inclusive == {name: max(counts) for name, counts in totals.items() if "'" not in name}
    assert inclusive["loop"] == sorting.counts() > inclusive["PyEval_EvalCode"] > 1_000_000
    assert sorting.stmt_callgrind_out == sorting.out_file.read_text()


def test_baseline_is_the_empty_loop(sorting):
    assert 100 < sorting.baseline_exclusive_stats.sum() < sorting.counts() / 50
    assert sorting.baseline_inclusive_stats[0].count == sorting.baseline_exclusive_stats.sum()
    assert sorting.as_standardized().counts() == sorting.counts()


def test_denoise_finds_the_interpreters_lookups(sorting, need):
    programs = re.findall(
        r"/\S*/(?:lib)?python3[^/\s]*$", Path("/proc/self/maps").read_text(), re.M
    )
    sections = subprocess.check_output(["readelf", "--sections", *set(programs)], text=True)
    need(sections.count(".symtab") == len(set(programs)), "an interpreter with its symbols")
    assert 0 < sorting.counts(denoise=True) < sorting.counts()


def test_counts_repeat_in_another_folder_and_environment(sorting, tmp_path, monkeypatch):
    folder = tmp_path / ("a 100%p longer name" * 5)
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    monkeypatch.setenv("VALGRIND_OPTS", "--collect-atstart=no")
    for index in range(50):
        monkeypatch.setenv(f"VARIABLE_{index}", "x" * 37 * index)
    again = SORTING.collect_callgrind(number=100)
    assert again.stats() == sorting.stats()
    assert again.stats(inclusive=True) == sorting.stats(inclusive=True)
    assert not again.as_standardized().delta(sorting.as_standardized())
    assert again.out_file is None and not os.listdir(folder)


def test_counts_grow_with_number_and_not_with_set_up(sorting):
    timer = Timer("sorted(data)", setup="data = list(range(1000)); sum(range(1_000_000))")
    repeats = timer.collect_callgrind(number=200, repeats=2, collect_baseline=False)
    assert isinstance(repeats, tuple) and len(repeats) == 2
    for counts in repeats:
        assert counts.counts() == pytest.approx(2 * sorting.counts(), rel=0.01)
        assert counts.stats(inclusive=True)[0] == (counts.counts(), "<timer>:loop")
        assert counts.number_per_run == 200 and not counts.baseline_exclusive_stats


def test_threads_are_counted():
    timer = Timer(
        "thread = Thread(target=sum, args=[range(50_000)]); thread.start(); thread.join()",
        setup="from threading import Thread",
    )
    assert timer.collect_callgrind(1, collect_baseline=False).counts() > 50_000 * 40


def test_the_statement_has_the_callers_globals_path_and_environment(python):
    python(
        '''
        import math as maths, os, sys
        import sampler

        os.mkdir("elsewhere")
        with open("elsewhere/near.py", "w") as file:
            file.write("class Point: x = 3")
        sys.path.append("elsewhere")
        os.environ["GREETING"] = "héllo"
        import near

        SCALE = 10
        def fib(n, *, first=1): return first if n < 2 else fib(n - 1) + fib(n - 2)
        def scaled(values): return [SCALE * maths.floor(value) for value in values]
        def adder(step):
            def add(n): return n and step + add(n - 1)
            return add
        shared = [1.5]
        values = dict(m=maths, fib=fib, scaled=scaled, add=adder(2), twice=lambda n: 2 * n)
        values.update(point=near.Point(), a=shared, b=shared, __builtins__=__builtins__)
        sampler.Timer(
            """
            turns += 1
            if turns == 6:
                with open("seen", "w") as file:
                    print(fib(5), scaled(a), add(3), twice(x), a is b, m.e > 2, file=file)
                    print(environ["GREETING"] == "héllo", environ["OMP_NUM_THREADS"], file=file)
            """,
            setup="""
                from os import environ
                from string import *
                turns, x = 0, point.x
            """,
            globals=values,
            num_threads=3,
        ).collect_callgrind(3)
        '''
    )
    assert (python.folder / "seen").read_text() == "8 [10] 6 6 True True\nTrue 3\n"


def test_a_statement_that_fails_while_counted_raises_with_its_traceback(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    timer = Timer("left -= 1\nshare(left)", setup="left = 15\ndef share(n): return 1 / n")
    with pytest.raises(SamplerError) as raised:
        timer.collect_callgrind(retain_out_file=True)
    frames = re.findall(r'File "(.*)", line (\d+).*\n *(.*)', str(raised.value))
    assert frames == [
        ("<statement>", "2", "share(left)"),
        ("<setup>", "2", "def share(n): return 1 / n"),
    ]
    assert "ZeroDivisionError" in str(raised.value)
    assert not os.listdir(tmp_path)


def test_a_missing_valgrind_names_the_remedy(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SamplerError, match="apt install valgrind"):
        Timer().collect_callgrind()
