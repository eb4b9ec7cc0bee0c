"""For argv[1] seconds, starts short processes that share no program file, and generates code."""

import itertools
import os
import shutil
import subprocess
import sys
import time

end = time.monotonic() + float(sys.argv[1])
for number in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
    program = shutil.copy("/bin/sh", f"./shell{number}")
    loop = "i=0; while [ $i -lt 2000 ]; do i=$((i + 1)); done"
    subprocess.run(["unshare", "--mount", program, "-c", loop], check=True)
    os.unlink(program)
    source = f"def work{number}(): return sum(range(100_000))\nwork{number}()"
    exec(compile(source, f"generated{number}", "exec"), {})
    if number % 10 == 0:
        subprocess.run([sys.executable, "-S", "-c", source], check=True)
    time.sleep(0.1)
print(f"{number} rounds of churn", flush=True)
