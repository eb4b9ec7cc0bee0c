"""Plugins, beside VizTracer itself."""

import gzip
import json
from pathlib import Path

from judging import assert_work, events

import sampler

PLUGIN = """
    import time
    from viztracer.vizplugin import VizPluginBase

    class Clock(VizPluginBase):
        def __init__(self, name):
            super().__init__()
            self.name = name

        def support_version(self):
            return "0.11.0"

        def message(self, m_type, payload):
            print(m_type, payload)
            if payload.get("when") == "post-stop":
                self.stopped = time.monotonic() * 1e6
            if payload.get("when") == "pre-save":
                return {"action": "handle_data", "handler": self.add}
            return super().message(m_type, payload)

        def add(self, data):
            event = {"ph": "C", "name": self.name, "ts": self.stopped, "pid": 1, "args": {"n": 1}}
            data["traceEvents"].append(event)

    def get_vizplugin(text):
        return Clock(text)
"""


def test_a_plugin_of_viztracer_works_unchanged(python, tool):
    # VizTracer is compiled for one interpreter, so the package goes there.
    python.command = [tool("vizviewer/bin/python")]
    Path("packages").mkdir()
    Path("packages/sampler").symlink_to(Path(sampler.__file__).parent)
    python.variables = {"PYTHONPATH": "packages", "SAMPLER_BIN": sampler._binary.find()}
    python.write("clock.py", PLUGIN)
    theirs = python("""
        import viztracer
        tracer = viztracer.VizTracer(plugins=["clock -f 5"], output_file="viz.json", verbose=0)
        with tracer:
            tracer.log_instant("last")
    """)
    ours = python("""
        import sampler
        with sampler.Profiler(plugins=["clock -f 5"], output="run.trace.json") as profiler:
            sampler.instant("last")
        profiler.result.save("later.trace.json.gz")
    """)
    assert ours.stdout == theirs.stdout and ours.stdout.count("\n") == 5
    for path in ("viz.json", "run.trace.json"):
        (added,), (last,) = events(path, name="clock -f 5"), events(path, name="last")
        assert 0 < added["ts"] - last["ts"] < 2e6
    later = gzip.decompress(Path("later.trace.json.gz").read_bytes())
    assert json.loads(later)["traceEvents"] == events("run.trace.json")


def test_a_plugin_that_fails_costs_neither_the_others_nor_the_profile(python):
    done = python("""
        import sampler, work

        class Plugin:
            def __init__(self, message):
                self.message = message
            def support_version(self):
                return "1.0"

        def listen(kind, payload):
            heard.extend(payload.values())
            return {"success": True}

        heard = []
        plugins = [
            Plugin(lambda kind, payload: payload.get("when") == "post-stop" and 1 / 0),
            Plugin(lambda *_: {"success": True, "action": "handle_data", "handler": int}),
            Plugin(listen),
        ]
        profiler = sampler.Profiler(frequency=999, plugins=plugins, output="run.pb.gz")
        assert heard == ["initialize"]
        profiler.runcall(work.inside, 0.05)
        with profiler:
            profiler.save("so-far.pb.gz")
            work.other(0.05)
        once = ["initialize", "pre-start", "post-stop", "pre-save", "terminate"]
        assert heard == once + once[:2] + ["pre-save"] + once[2:]
    """)
    for cause in ("at post-stop: ZeroDivisionError", "to terminate", "to handle the trace"):
        assert cause in done.stderr
    assert_work("run.pb.gz", other=1)
