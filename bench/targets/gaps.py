"""gaps.c below a stack of distinct Python functions: gaps.py LIBRARY COUNTER_FILE DEPTH"""

import ctypes
import sys

library, counter_file, depth = sys.argv[1], sys.argv[2], int(sys.argv[3])
source = "".join(f"def level_{n}():\n    level_{n - 1}()\n" for n in range(1, depth + 1))
scope = {"level_0": ctypes.PyDLL(library).watch_clock}
exec(source.replace("level_0()", f"level_0({counter_file.encode()!r})") + f"level_{depth}()", scope)
