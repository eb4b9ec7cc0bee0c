"""Reading the exact figures of a test's profile."""

import sampler


def figures(stats, file="subject.py"):
    """Primitive calls, calls, and the calls from each caller, by function."""

    def plain(key):
        return key[2].rpartition(".")[2]

    return {
        plain(key): (*row[:2], {plain(by): n[0] for by, n in row[4].items() if file in by[0]})
        for key, row in stats.stats.items()
        if file in key[0]
    }


def traced(path="out.pb.gz"):
    return sampler.load(path).stats(traced=True)


def calls(path="out.pb.gz"):
    """The calls of each function."""
    return {key[2]: row[1] for key, row in traced(path).stats.items()}
