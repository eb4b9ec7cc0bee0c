"""C++ statements."""

import pytest

from sampler import SamplerError, Timer
from sampler._timer.cpp_values import keep_values

FUNCTIONS = "".join(
    f"__attribute__((noinline)) long {name}(long n) {{"
    f" long x = {seed}; while (n--) x = x * x + n; return x; }}\n"
    for seed, name in enumerate(["unused", "declared", "braced", "last", "in_setup"])
)


def counts_of(result):
    return {name.partition(":")[2]: count for count, name in result.stats()}


def test_unused_results_are_counted_exactly_and_the_set_up_is_not(tmp_path, monkeypatch):
    timer = Timer(
        r"""
        unused(n);  // a comment; with a semicolon
        const long value = declared(n);
        for (char c : "};") { text[0] = c; }
        std::vector<long> values{braced(n), ';'};
        char *first(&text[0]); n * n;
        const char& letter = text[0];
        text.clear(); text += "a;\"";
        last(n)
        """,
        setup='long n = 1000; std::string text = "a"; sampler::keep(in_setup(n));',
        global_setup=FUNCTIONS,
        language="c++",
    )
    first = timer.collect_callgrind(number=10)
    counts = counts_of(first)
    for name in ["unused", "declared", "braced", "last"]:
        assert 10 * 1000 * 3 <= counts[f"{name}(long)"] <= 10 * 1000 * 8
    assert "in_setup(long)" not in counts
    assert (counts["last(long)"], "<global_setup>:last(long)") in first.stats()
    assert 10 < first.baseline_exclusive_stats.sum() < 100

    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    monkeypatch.setenv("PADDING", "x" * 1234)
    again = timer.collect_callgrind(number=10, repeats=2)
    assert again[0].stats() == again[1].stats() == first.stats()
    root, statement = again[1].stats(inclusive=True)[:2]
    assert root == (first.counts(), "<timer>:loop")
    assert statement.function == "<statement>:statement"


@pytest.mark.parametrize(
    "declaration",
    [
        "int* x = f()",
        "int *x(f())",
        "int * x = f()",
        "char **x",
        "const auto& x = f()",
        "auto &&x{f()}",
        "T* const x = f()",
        "std::vector<int>& x = f()",
        "std::map<int, std::vector<int>>x",
        "std::vector <int> x(3)",
    ],
)
def test_a_declared_variable_is_kept_however_its_type_is_spaced(declaration):
    assert keep_values(declaration) == f"{declaration}\n;sampler::keep(x);"


@pytest.mark.parametrize(
    "expression",
    ["a*b[i]", "a * f(x)", "N::a*f(x)", "a && b", "a>b", "a < b || c > d", "i<p->n && f(i)"],
)
def test_an_expression_that_looks_like_a_declaration_is_kept(expression):
    assert keep_values(expression) == f"(({expression}), sampler::Kept{{}})"


def test_num_threads_sizes_openmp():
    timer = Timer(
        "#pragma omp parallel\n{ sampler::keep(last(n)); }",
        setup="long n = 1000; if (omp_get_max_threads() != 3) abort();",
        global_setup="#include <omp.h>\n" + FUNCTIONS,
        language="c++",
        num_threads=3,
    )
    assert counts_of(timer.collect_callgrind(number=1))["last(long)"] >= 3 * 1000 * 3


def test_the_compilers_message_is_about_the_code_as_written():
    with pytest.raises(SamplerError, match=r"<statement>:2:1: error: .*missing"):
        Timer("int x = 1;\nmissing(x);", language="c++").collect_callgrind()


def test_an_exception_raises_with_its_message():
    with pytest.raises(SamplerError, match=r"(?s)Abort.*out_of_range"):
        Timer("v.at(1);", "std::vector<int> v;", language="c++").collect_callgrind()


def test_a_missing_compiler_names_the_remedy(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler -O1")
    with pytest.raises(SamplerError, match=r"`no-such-compiler` was not found.*\$CXX"):
        Timer(language="c++").collect_callgrind()
