"""Unchanged PyTorch's Strobelight hook: on a function, on one that raises, or on a compilation."""

import sys
import time

import torch
from torch._strobelight.cli_function_profiler import StrobelightCLIFunctionProfiler, strobelight
from torch._strobelight.compile_time_profiler import StrobelightCompileTimeProfiler


def multiply_for(seconds):
    matrix, end = torch.ones(64, 64), time.thread_time() + seconds
    while time.thread_time() < end:
        matrix @ matrix


def train_step():
    multiply_for(1.0)
    return 42


@strobelight(stop_at_error=True, sample_tags=["raised"])
def failing_step():
    multiply_for(0.3)
    raise KeyError("as planned")


@torch.compile(backend="eager")
def compiled(x):
    # Enough operators that compiling them takes many samples on any machine.
    y = sum(x.sin() + number for number in range(50))
    torch._dynamo.graph_break()
    return y.cos() * 2


def profile_functions():
    profiler = StrobelightCLIFunctionProfiler(stop_at_error=True, sample_tags=["whole", "b=c"])
    assert profiler.profile(train_step) == 42
    print("result", "".join(profiler.profile_result))
    try:
        failing_step()
    except KeyError:
        print("raised")


def profile_compilation():
    compiled(torch.ones(4))
    print("tag", StrobelightCompileTimeProfiler.identifier)
    print("succeeded", StrobelightCompileTimeProfiler.success_profile_count)
    print("failed", StrobelightCompileTimeProfiler.failed_profile_count)


torch.set_num_threads(1)
profile_functions()
if sys.argv[1:] == ["compile"]:
    profile_compilation()
