"""PyTorch's operators and Dynamo's files, and spans as a compiler would use them."""

import pstats
import shutil
from pathlib import Path

import pytest
from judging import events, totals

import sampler
from sampler import _binary


@pytest.fixture
def torch(python, tool, tmp_path):
    """Like `python`, with the interpreter that has PyTorch."""
    shutil.copytree(Path(sampler.__file__).parent, tmp_path / "sampler")
    python.command = [tool("pytorch/bin/python")]
    python.variables = {"SAMPLER_BIN": _binary.find(), "TMPDIR": str(tmp_path)}
    return python


def test_operators_lie_within_their_spans_and_a_busy_profiler_is_left_alone(torch):
    done = torch("""
        import os, threading, torch, sampler
        torch.set_num_threads(1)
        matrix = torch.ones(200, 200)
        def step():
            with sampler.span("step"):
                matrix @ matrix
        with sampler.Profiler(log_torch=True, output="out.trace.json") as profiler:
            step()
            profiler.save("early.trace.json")
            thread = threading.Thread(target=step)
            thread.start(), thread.join()
            step()

        with torch.profiler.profile() as around:
            with sampler.Profiler(log_torch=True, output="busy.trace.json"):
                step()
        within = torch.profiler.profile()
        with sampler.Profiler(log_torch=True):
            within.start()
        step(), within.stop()
        for theirs in around, within:
            assert "aten::mm" in [event.name for event in theirs.events()]
    """)
    spans, products = (
        events("out.trace.json", cat="span"),
        events("out.trace.json", name="aten::mm"),
    )
    assert len(spans) == len(products) == 3 and len({span["tid"] for span in spans}) == 2
    for span, product in zip(spans, products):
        assert product["tid"] == span["tid"] and product["cat"] == "torch"
        assert (
            span["ts"] < product["ts"] < product["ts"] + product["dur"] < span["ts"] + span["dur"]
        )
    assert len(events("early.trace.json", name="aten::mm")) == 1
    assert events("busy.trace.json", cat="torch") == []
    assert "profiler is busy" in done.stderr and "the program started PyTorch's" in done.stderr


def test_dynamos_own_profiles_read_as_they_do_in_pstats(torch, tmp_path):
    # With no gprof2dot to be found, Dynamo draws no graphs.
    variables = {"TORCH_COMPILE_CPROFILE": "1", "PATH": str(tmp_path)}
    torch(
        """
        import torch
        torch._dynamo.config.dynamo_profiler = "dynamo.prof"
        def layer(x):
            return x.sin() + 1
        def stack(x, depth):
            return layer(stack(x, depth - 1)) if depth else x
        @torch.compile(backend="eager")
        def model(x):
            return layer(stack(x, 3))
        model(torch.ones(3))
        """,
        env=variables,
    )
    [compiler] = tmp_path.glob("*.profile")
    for path in "dynamo.prof", compiler:
        theirs, ours = pstats.Stats(str(path)).stats, sampler.load(path).stats().stats
        [root] = ours.keys() - theirs.keys()
        assert root[2] == "[all]"
        for key, row in theirs.items():
            assert ours[key][:2] == row[:2], key
            assert ours[key][2:4] == pytest.approx(row[2:4], abs=1e-6), key
            assert ours[key][4].keys() - {root} == row[4].keys(), key
    counts = {key[2]: row[:2] for key, row in sampler.load("dynamo.prof").stats().stats.items()}
    assert (counts["layer"], counts["stack"]) == ((4, 4), (1, 4))


def test_spans_of_one_name_add_up(python):
    python("""
        import sampler, work
        def compile_function(name, *callees):
            with sampler.span(name):
                work.spin(0.1)
                for callee in callees:
                    compile_function(callee)
        with sampler.Profiler(output="out.pb.gz"):
            compile_function("model", "layer", "layer", "model")
            compile_function("layer")
    """)
    profile = sampler.load("out.pb.gz")
    samples = totals(profile)
    [layer] = [row for row in profile.totals() if row["name"] == "layer"]
    assert (layer["file"], layer["calls"]) == ("<span>", 3)
    assert samples["layer"] / samples["spin"] == pytest.approx(3 / 5, abs=0.1)
    assert samples["model"] / samples["spin"] == pytest.approx(4 / 5, abs=0.1)
    sampled = {key[2]: row[3] for key, row in profile.stats().stats.items()}
    assert sampled["layer"] / sampled["model"] == pytest.approx(3 / 4, abs=0.15)

    exact = {key[2]: row for key, row in profile.stats(traced=True).stats.items()}
    assert (exact["layer"][:2], exact["model"][:2]) == ((3, 3), (1, 2))
    assert exact["layer"][2] == pytest.approx(exact["layer"][3]) and exact["layer"][3] >= 0.3
    [edge] = [edge for caller, edge in exact["layer"][4].items() if caller[2] == "model"]
    assert edge[0] == 2
    assert exact["model"][3] == pytest.approx(exact["model"][2] + edge[3], abs=1e-4)
