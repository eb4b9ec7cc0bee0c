"""Loads a file as a viewer does, and prints what the viewer then holds as JSON."""

import collections
import io
import json
import pstats
import sys
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


def figures(own, total, calls=0, primitive_calls=0):
    return {"own": own, "total": total, "calls": calls, "primitive_calls": primitive_calls}


def with_pstats(path):
    stats = pstats.Stats(path, stream=io.StringIO())
    stats.sort_stats("cumulative").print_stats().print_callers().print_callees()
    definitions = collections.Counter((file, name) for file, _, name in stats.stats)

    def name_of(key):
        file, line, name = key
        if not isinstance(name, str):
            return "<script>"
        return f"{name}:{line}" if definitions[file, name] > 1 else name

    graph = {"whole": stats.total_tt, "functions": {}, "edges": {}}
    for key, (primitive_calls, calls, own, total, callers) in stats.stats.items():
        graph["functions"][name_of(key)] = figures(own, total, calls, primitive_calls)
        for caller, edge in callers.items():
            assert caller in stats.stats, caller
            if isinstance(edge, tuple):
                name = f"{name_of(caller)} > {name_of(key)}"
                graph["edges"][name] = figures(edge[2], edge[3], edge[0], edge[1])
    return graph


def with_snakeviz(path):
    from snakeviz.stats import json_stats, table_rows

    stats = pstats.Stats(path)
    assert len(table_rows(stats)) == len(stats.stats)
    names = {"{}:{}({})".format(*key): key[2] for key in stats.stats}
    graph = {"whole": 0, "functions": {}, "edges": {}}
    for key, entry in json_stats(stats).items():
        graph["functions"][names[key]] = figures(*entry["stats"][2:])
        if not entry["callers"]:
            graph["whole"] += entry["stats"][3]
    return graph


def with_gprof2dot(path):
    import gprof2dot

    if path.endswith(".pstats"):
        profile, own = gprof2dot.PstatsParser(path).parse(), gprof2dot.TIME
    else:
        with open(path, encoding="utf-8") as file:
            profile, own = gprof2dot.CallgrindParser(file).parse(), gprof2dot.SAMPLES
    functions = {
        function.name.split(":", 2)[-1]: figures(
            function[own], function[gprof2dot.TOTAL_TIME_RATIO] * profile[own]
        )
        for function in profile.functions.values()
    }
    whole = sum(function[own] for function in profile.functions.values())
    return {"whole": whole, "functions": functions, "edges": {}}


def with_xml(path):
    picture = ElementTree.parse(path)
    assert not list(picture.iter(SVG + "script"))
    return [text.text for text in picture.iter(SVG + "text")]


json.dump(globals()["with_" + sys.argv[1]](sys.argv[2]), sys.stdout)
