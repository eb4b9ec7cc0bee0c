"""Records a region with the wheel's program and extension, into the file that it is given."""

import sys

from workload import spin_for

import sampler
from sampler._tracing import extension


@sampler.trace
def work():
    spin_for(0.2)


with sampler.Profiler(output=sys.argv[1]) as profiler:
    for _ in range(7):
        work()

(row,) = (row for row in profiler.result.totals() if row.name == "work")
print("the extension" if extension.is_loaded else "Python", "counted", row.calls, "calls")
