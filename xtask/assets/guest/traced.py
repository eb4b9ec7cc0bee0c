"""Records a region with the wheel's own program and extension module, into the file that it is given."""

import sys

import sampler
from sampler._tracing import extension
from workload import spin_for


@sampler.trace
def work():
    spin_for(0.2)


with sampler.Profiler(output=sys.argv[1]) as profiler:
    for _ in range(7):
        work()

(row,) = (row for row in profiler.result.totals() if row.name == "work")
print("the extension" if extension.is_loaded else "Python", "counted", row.calls, "calls")
