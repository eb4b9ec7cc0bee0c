"""gaps.c below a stack of distinct Python functions: gaps.py LIBRARY COUNTER_FILE DEPTH [generated]

They are in a file, or with `generated` in a string, which costs a sample more checks.
"""

import ctypes
import sys
from pathlib import Path

library, counter_file, depth = sys.argv[1], sys.argv[2], int(sys.argv[3])
source = "".join(f"def level_{n}():\n    level_{n - 1}()\n" for n in range(1, depth + 1))
source = source.replace("level_0()", f"level_0({counter_file.encode()!r})") + f"level_{depth}()"
scope = {"level_0": ctypes.PyDLL(library).watch_clock}
file = Path("levels.py").absolute()
file.write_text(source)
exec(source if "generated" in sys.argv[4:] else compile(source, file, "exec"), scope)
