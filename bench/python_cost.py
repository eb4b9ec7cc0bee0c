"""What the Python package takes from a program, beside cProfile and VizTracer."""

import json
import os
from collections import defaultdict
from pathlib import Path

import report
from running import TARGETS, output_of

PACKAGE = Path(__file__).resolve().parents[1] / "python"


def measure(python: str) -> dict[str, float]:
    command = ["env", f"PYTHONPATH={PACKAGE}", python, "-B", str(TARGETS / "calls.py")]
    figures: dict[str, float] = json.loads(output_of(command))
    return figures


def run(rounds: int) -> None:
    pythons = os.environ["VIZTRACER_PYTHONS"].split(":")
    versions = [output_of([python, "--version"]).strip() for python in pythons]
    costs: list[dict[str, list[float]]] = [defaultdict(list) for _ in pythons]
    for _ in range(rounds):
        for python, by_name in zip(pythons, costs, strict=True):
            for name, figure in measure(python).items():
                by_name[name].append(figure)

    def slowdown(tool: str, by_name: dict[str, list[float]]) -> str:
        return report.spread([a / b for a, b in zip(by_name[tool], by_name["alone"], strict=True)])

    tools = ["sampler", "sampler, tracing another file", "cProfile", "VizTracer"]
    report.table(
        ["time ÷ time alone", *versions],
        ([tool, *(slowdown(tool, each) for each in costs)] for tool in tools),
    )
    loops = [name for name in costs[0] if name not in {"alone", *tools}]
    report.table(
        ["ns for", *versions],
        ([name, *(report.spread(each[name]) for each in costs)] for name in sorted(loops)),
    )
    report.ratios(
        report.ratio(f"{version}: {ours} ÷ {theirs}", each[ours], each[theirs], limit)
        for ours, theirs, limit in [
            ("sampler", "alone", 1.02),
            ("a span", "VizTracer's log_event", 2),
            ("a call in trace_files", "a call under VizTracer", 2),
            ("a call with @trace", "a call under VizTracer", 2),
            ("sampler, tracing another file", "alone", 2),
        ]
        for version, each in zip(versions, costs, strict=True)
    )
