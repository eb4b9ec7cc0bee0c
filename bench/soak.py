"""Memory and descriptors over 20 minutes of windows"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from report import table
from running import SAMPLER, TARGETS, output_of, words

MINUTES = 20
WINDOW_SECONDS = 5
STRETCHES = 4


def usage(pid: int) -> tuple[float, float, int, int]:
    """Anonymous and all resident memory in MB, descriptors, and mappings."""
    folder = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    anonymous, resident = (int(status[name].split()[0]) / 1024 for name in ["RssAnon", "VmRSS"])
    mappings = len((folder / "maps").read_text().splitlines())
    return anonymous, resident, len(os.listdir(folder / "fd")), mappings


def run(_rounds: int) -> None:
    churn = subprocess.Popen(words([sys.executable, TARGETS / "churn.py", MINUTES * 60]))
    options = ["--mode", "wall", "--every", f"{WINDOW_SECONDS}s", "-o", "windows"]
    recorder = subprocess.Popen(words([SAMPLER, "--quiet", *options, "--pid", churn.pid]))
    readings = []
    while churn.poll() is None:
        readings.append(usage(recorder.pid))
        time.sleep(1.3)
    if recorder.wait() != 0:
        raise SystemExit("the recording failed")

    rows, length = [], len(readings) // STRETCHES
    for stretch in range(STRETCHES):
        columns = [
            sorted(column) for column in zip(*readings[stretch * length :][:length], strict=True)
        ]
        minutes = f"{stretch * MINUTES // STRETCHES} to {(stretch + 1) * MINUTES // STRETCHES}"
        rows.append(
            [minutes, *(f"{column[length // 2]:.0f} ({column[-1]:.0f})" for column in columns)]
        )
    table(["minutes", "anonymous MB", "resident MB", "descriptors", "mappings"], rows)
    totals = json.loads(output_of([SAMPLER, "report", "windows", "--format", "totals.json"]))
    health = totals["run"]["health"]
    counts = ", ".join(f"{health[name]:,} {name}" for name in ["taken", "complete", "lost"])
    print(f"{len(os.listdir('windows'))} windows: {counts}\n")
