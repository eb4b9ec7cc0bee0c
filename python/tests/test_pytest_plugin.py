"""The pytest plugin, as the installed wheel gives it to a project's own tests."""

import os
from pathlib import Path

import pytest
from judging import assert_work

TESTS = """
    import os, pytest, work

    @pytest.fixture
    def prepared():
        work.before()

    def parse(): work.inside(float(os.environ.get("PARSING", 0.1)))

    @pytest.mark.sampler
    def test_changing(prepared):
        parse()
        work.other(0.2)

    @pytest.mark.sampler(runs=2, fail_above="200%")
    @pytest.mark.parametrize("text", ["a/b c"])
    def test_steady(text):
        work.after()

    def test_unmarked():
        pass
"""


@pytest.fixture
def run_pytest(python):
    python.write("test_shop.py", TESTS)
    python.write("pytest.ini", "[pytest]")
    # Only an installed package has the entry point.
    plugin = [] if os.environ.get("SAMPLER_WHEEL") else ["-p", "sampler._pytest_plugin"]
    command = ["-m", "pytest", "--strict-markers", *plugin]
    return lambda *arguments, **options: python.run_with(*command, *arguments, **options)


def test_marked_tests_are_recorded_and_a_regression_fails_with_its_finding(run_pytest):
    run_pytest("--sampler", "base")
    changing, steady = sorted(Path("base").iterdir())
    assert changing.name == "test_shop.py.test_changing"
    assert sorted(os.listdir(steady)) == ["1.pb.gz", "2.pb.gz"]
    assert_work(changing / "1.pb.gz", inside=1, other=2)

    report = run_pytest("--sampler-base", "base", env={"PARSING": "0.9"}, status=1).stdout
    assert "1 failed, 2 passed" in report and "Gate failed" in report
    assert "inside (work.py): slower" in report or "parse (test_shop.py): slower" in report
    assert "3 passed" in run_pytest("--sampler-base", "base", env={"PARSING": "0.02"}).stdout


def test_a_missing_base_is_an_error_and_a_new_test_is_a_warning(run_pytest):
    assert "is no folder" in run_pytest("--sampler-base", "base", status=4).stderr
    os.mkdir("base")
    assert "replace" in run_pytest("--sampler", "base", "--sampler-base", "./base", status=4).stderr
    assert "not compared" in run_pytest("--sampler-base", "base", "-k", "changing").stdout
