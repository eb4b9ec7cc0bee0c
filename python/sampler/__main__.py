"""`python -m sampler`: runs a script or a module as `python` does, with a profiler around it."""

from __future__ import annotations

import argparse
import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import CodeType, ModuleType, TracebackType
from typing import cast

from . import _options
from ._binary import SamplerError
from ._command_line import profiler_options
from ._profiler import Profiler


def _parser() -> argparse.ArgumentParser:
    parser = profiler_options("python -m sampler")
    parser.usage = "%(prog)s [OPTIONS] (SCRIPT | -m MODULE) [ARGUMENTS]"
    parser.description = (
        "Profile a Python program. The options are the arguments of sampler.Profiler."
    )
    add = parser.add_argument
    add(
        "-m",
        dest="is_module",
        action="store_true",
        default=False,
        help="run MODULE in place of a script",
    )
    add("-q", "--quiet", action="store_true", default=False, help="print only warnings")
    add("program", nargs=argparse.REMAINDER, default=[], help=argparse.SUPPRESS)
    return parser


def _start() -> tuple[list[str], bool, ModuleType]:
    parser = _parser()
    arguments = vars(parser.parse_args())
    program, is_module, is_quiet = map(arguments.pop, ("program", "is_module", "quiet"))
    program = program[1:] if program[:1] == ["--"] else program
    if not program:
        parser.error("give a script, or -m and a module")
    if not is_module and not os.access(program[0], os.R_OK):
        parser.error(f"can't open file {program[0]!r}")
    is_named = "output" in arguments
    arguments.setdefault("output", _options.default_outputs(program[0]))

    # This comes before `multiprocessing` is imported, which remembers the main module.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins)
    try:
        profiler = Profiler(**arguments)
        profiler._session.prints_summary = not is_quiet
        # Nothing stops it, so it covers threads and exit functions until the process ends.
        if profiler.start() and not (is_named or is_quiet):
            print("Recording to", " and ".join(profiler._session.outputs()), file=sys.stderr)
    except (TypeError, ValueError) as error:
        parser.error(str(error))
    except SamplerError as error:
        sys.exit(f"sampler: error: {error}")
    return program, is_module, main


def _as_python_has_it(path: str) -> str:
    return os.path.join(os.getcwd(), path) if sys.version_info >= (3, 9) else path


def _prepare_script(path: str, main: ModuleType) -> CodeType:
    is_compiled = path.endswith(".pyc")
    path = _as_python_has_it(path)
    loader = (SourcelessFileLoader if is_compiled else SourceFileLoader)("__main__", path)
    vars(main).update(__file__=path, __loader__=loader)
    if sys.version_info < (3, 15):
        vars(main).update(__cached__=None)
    if is_compiled:
        return cast(CodeType, loader.get_code("__main__"))
    return compile(loader.get_data(path), path, "exec", dont_inherit=True)


def _set_first_import_path(path: str, always: bool) -> None:
    # With -P or -I, Python has put nothing there for us, and puts nothing there for a script.
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = path
    elif always:
        sys.path.insert(0, path)


def _hide_our_frames_from_traceback() -> None:
    theirs = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        sys.excepthook = theirs
        entry = trace
        while entry is not None:
            if entry.tb_frame.f_globals is globals():
                trace = entry.tb_next
            entry = entry.tb_next
        theirs(kind, error.with_traceback(trace), trace)

    sys.excepthook = hook


if __name__ == "__main__":
    _ourselves = sys.modules["__main__"]
    _program, _is_module, _main = _start()
    _run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]
    sys.argv[:] = _program
    try:
        if _is_module:
            sys.argv[0] = "-m"
            _run_as_main(_program[0])
        elif pkgutil.get_importer(_program[0]) is not None:
            _set_first_import_path(_as_python_has_it(_program[0]), always=True)
            _run_as_main("__main__", False)
        else:
            _set_first_import_path(os.path.dirname(os.path.realpath(_program[0])), always=False)
            exec(_prepare_script(_program[0], _main), vars(_main))
    except BaseException:
        # The interpreter itself then ends as it would have, as by SIGINT for a KeyboardInterrupt.
        _hide_our_frames_from_traceback()
        raise
