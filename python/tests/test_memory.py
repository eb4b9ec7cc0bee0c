"""`mode="memory"` gives bytes, of what was allocated in the regions."""

import pytest

import sampler

MIB = 1 << 20


def test_only_what_a_region_allocates_and_keeps_is_retained(python):
    python("""
        import sampler
        KEPT = []
        def before(): KEPT.append(bytearray(32 << 20))
        def keep(): KEPT.append(bytearray(1 << 20))
        def drop(): bytearray(50 << 20)
        before()
        with sampler.Profiler(mode="memory", max_overhead=100, output="run.pb.gz"):
            for _ in range(8):
                with sampler.span("step"):
                    keep()
                drop()
    """)
    profile = sampler.load("run.pb.gz")
    rows = {row.name: row["events"] for row in profile.totals()}
    assert "before" not in rows
    for name, sizes in {"keep": (8, 8, 8), "step": (8, 8, 8), "drop": (0, 50, 400)}.items():
        found = [rows[name][event]["total"] / MIB for event in ("retained", "peak", "allocated")]
        assert found == pytest.approx(sizes, rel=0.15), name


def test_the_agent_refuses_it(user, agent):
    refused = user(
        'import sampler; sampler.Profiler(mode="memory", stop_at_error=True).start()', status=1
    )
    assert "the agent does not follow memory" in refused.stderr
