"""What the globs of `trace_files` select."""

import marshal
import random

import pytest
from tracing import calls

import sampler
from sampler._tracing.files import Files, expand

LIBRARY = "/opt/lib/python3.12/"
PATHS = ["/app/a.py", "/app/b.py", "/app/x/a.py1", "/app/x/y/c.py", "/app/x/__init__.py"]
PATHS += ["/app/[d].py", "/app/e,f.py", f"{LIBRARY}json/g.py", f"{LIBRARY}site-packages/x/h.py"]
GLOBS = ["a.py", "*.py", "/app/*", "/app/?.py", "/app/**/c.py", "/app/**/a.py", "**/x/**", "x/*"]
GLOBS += ["{a,b}.py", "{a,{c,g}}.*", "[!a].py", "[^a-b].py", "*[[:digit:]]", "json/*", "e,f.py"]
GLOBS += [r"\[d\].py", "[[]d[]].py", "/app/{**/a,b}.py", "a**", "[a", "{a", "a}", "[b-a]", "a\\"]
PIECES = ["*", "**/", "/app/", "?", "x", "/", "a", ".py", "{a,x/}", "[a-c]", "[!/]"]


def test_globs_mean_what_they_do_on_the_command_line():
    data = marshal.dumps({(path, 1, "f"): (1, 1, 1.0, 1.0, {}) for path in PATHS})
    chance = random.Random(9)
    drawn = ["".join(chance.choices(PIECES, k=3)) for _ in range(40)]
    for glob in GLOBS + drawn:
        try:
            rows = sampler.Profile(data, [f"--include-files={glob}"]).totals()
        except ValueError:
            with pytest.raises(ValueError, match="not a valid glob"):
                expand(glob)
            continue
        theirs = {row["file"] for row in rows} & set(PATHS)
        assert set(filter(Files([glob]).__getitem__, PATHS)) == theirs, glob


@pytest.mark.parametrize("glob", ["src/*.py", "./src/**", "src", "src/", "../app[1]/src", "~/src"])
def test_relative_globs_start_from_the_current_folder(python, tmp_path, glob):
    for folder, name in ("app[1]/src", "near"), ("elsewhere/src", "far"):
        (tmp_path / folder).mkdir(parents=True)
        python.write(f"{folder}/{name}.py", f"def {name}(): pass")
    python(f"""
        import os, sys, sampler
        sys.path += map(os.path.abspath, ["app[1]/src", "elsewhere/src"])
        import near, far
        os.chdir("app[1]")
        os.environ["HOME"] = os.getcwd()
        with sampler.Profiler(trace_files={glob!r}, output="../out.pb.gz"):
            os.chdir("/")
            near.near(), far.far()
    """)
    assert calls() == {"near": 1}


@pytest.mark.parametrize("wrong", [3, [None], "", ["{a"]])
def test_a_wrong_glob_raises_at_construction(wrong):
    with pytest.raises((TypeError, ValueError), match="glob"):
        sampler.Profiler(trace_files=wrong)
