"""What the wheel holds, and that the package finds its program wherever pip puts it."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import sampler

FIND = "import sampler; sampler._binary.run(['--version']); print(sampler._binary.find())"


@pytest.fixture
def wheel(need):
    return need(os.environ.get("SAMPLER_WHEEL"), "the wheel, which `cargo xtask test` builds,")


def test_one_wheel_has_both_programs_and_the_typed_package(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert Path(wheel).name.startswith("sampler_profiler-") and "-py3-none-" in wheel
    assert {Path(name).name for name in names if "/scripts/" in name} == {"sampler", "strobeclient"}
    assert "sampler/py.typed" in names
    assert [name for name in names if name.endswith(".so")] == ["sampler/_tracing/_native.abi3.so"]
    assert not [name for name in names if "tests" in name or name.endswith(".pyc")]


def test_the_program_is_found_in_a_venv_that_is_not_activated(python, wheel):
    found = python(FIND, env={"PATH": "/nowhere"}).stdout.strip()
    assert Path(found) == Path(sys.prefix, "bin/sampler").resolve()


@pytest.mark.parametrize("scheme", ["--target=place", "--user"])
def test_the_program_is_found_with_another_scheme(python, wheel, scheme):
    if scheme == "--user":
        python.command = [Path(sys.executable).resolve()]
        python.variables = {"PYTHONUSERBASE": os.path.abspath("place")}
    else:
        python.variables = {"PYTHONPATH": "place"}
    pip = ["-m", "pip", "install", "--no-index", "--no-compile", "--ignore-installed"]
    python.run_with(*pip, scheme, wheel, env={"PIP_BREAK_SYSTEM_PACKAGES": "1"})
    assert Path(python(FIND).stdout.strip()) == Path("place/bin/sampler").resolve()


def test_a_package_with_no_program_of_its_own_takes_the_one_on_path(python):
    shutil.copytree(os.path.dirname(sampler.__file__), "place/sampler")
    program = Path(sampler._binary.find())
    variables = {"PYTHONPATH": "place", "SAMPLER_BIN": ""}
    found = python(FIND, env={**variables, "PATH": str(program.parent)}).stdout.strip()
    assert Path(found) == program
