"""The HTML report against a flamegraph.pl SVG, at 100,000 distinct stacks"""

import random
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Page, sync_playwright

from report import number, ratio, ratios, spread, table
from running import SAMPLER, output_of

FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
CHROMIUM = shutil.which("chromium")
STACKS = 100_000
FUNCTIONS = 5_000
ZOOM_TO = "phase_0"
PATTERN = "parse_1"
ROW_HEIGHT = 22

# The browser's own measure, from an input to the presentation of the frame that follows it. It
# rounds to 8 ms and reports nothing under 16 ms, which therefore counts as 16.
LEAST_MS = 16
WATCH = f"""
    window.since = Infinity;
    new PerformanceObserver((list) => list.getEntries().forEach((entry) => {{
        if (!entry.interactionId || entry.startTime < since) return;
        slowest = Math.max(slowest, entry.duration);
    }})).observe({{type: "event", durationThreshold: {LEAST_MS}}})
"""
FRAMES_PASSED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


class Times(NamedTuple):
    zoom: float
    search: float


def write_stacks(path: Path) -> None:
    """A call tree in which each function splits its stacks unevenly among a few callees."""
    chance = random.Random(1)
    verbs = ["parse", "encode", "lookup", "render", "flush"]
    names = [f"{verbs[index % 5]}_{index // 5}" for index in range(FUNCTIONS)]
    pending = [(f"app;phase_{phase}", STACKS * (4 - phase) // 10) for phase in range(4)]
    with path.open("w") as out:
        while pending:
            stack, leaves = pending.pop()
            if leaves == 1:
                out.write(f"{stack} {int(chance.paretovariate(2))}\n")
                continue
            cuts = sorted(chance.sample(range(1, leaves), min(leaves - 1, chance.randint(0, 2))))
            sizes = [end - start for start, end in zip([0, *cuts], [*cuts, leaves], strict=True)]
            callees = zip(chance.sample(names, len(sizes)), sizes, strict=True)
            pending += [(f"{stack};{name}", size) for name, size in callees]


def settle(page: Page) -> None:
    # Nothing announces that the last frame's timing has been delivered.
    for _ in range(3):
        page.evaluate(FRAMES_PASSED)
        time.sleep(0.3)


def redraw_ms(page: Page, act: Callable[[], None], proof: str) -> float:
    settle(page)
    if page.evaluate(proof):
        raise SystemExit(f"true before the input, so it proves nothing: {proof}")
    # The timing of an earlier input may only be delivered along with this one's.
    page.evaluate(f"window.slowest = {LEAST_MS}; since = performance.now()")
    act()
    settle(page)
    if not page.evaluate(proof):
        raise SystemExit(f"the input had no effect: {proof}")
    return float(page.evaluate("slowest"))


def click_ms(page: Page, place: str, proof: str) -> float:
    x, y = page.evaluate(place)
    page.mouse.move(x, y)
    return redraw_ms(page, lambda: page.mouse.click(x, y), proof)


def open_ms(page: Page, path: str, is_ready: str) -> float:
    page.set_viewport_size({"width": 1280, "height": 900})
    start = time.monotonic()
    page.goto(Path(path).resolve().as_uri(), timeout=0)
    while not page.evaluate(is_ready):
        time.sleep(0.01)
    page.evaluate(FRAMES_PASSED)
    elapsed = time.monotonic() - start
    page.evaluate(WATCH)
    return 1000 * elapsed


def time_report(page: Page) -> Times:
    third_row = f"""{{
        document.getElementById("graph").scrollIntoView({{block: "end"}});
        const box = document.getElementById("graph").getBoundingClientRect();
        [box.left + 50, box.bottom - 2.5 * {ROW_HEIGHT}];
    }}"""
    is_zoomed = f"document.querySelector('#crumbs [aria-current]').textContent === '{ZOOM_TO}'"
    zoom = click_ms(page, third_row, is_zoomed)
    page.keyboard.press("Escape")
    # Only the last letter is typed, so that this is one search, as in the SVG.
    page.keyboard.press("/")
    page.evaluate(f"document.getElementById('search').value = '{PATTERN[:-1]}'")
    has_matched = "document.getElementById('matched').value.endsWith('% matched')"
    search = redraw_ms(page, lambda: page.keyboard.press(PATTERN[-1]), has_matched)
    page.keyboard.press("Escape")
    settle(page)
    return Times(zoom, search)


def middle_of(element: str) -> str:
    return f"""{{
        const element = {element};
        element.scrollIntoView({{block: "end"}});
        const box = element.getBoundingClientRect();
        [box.left + box.width / 2, box.top + box.height / 2];
    }}"""


def time_svg(page: Page) -> Times:
    titles = "[...document.querySelectorAll('title')]"
    frame = f"{titles}.find((title) => title.textContent.startsWith('{ZOOM_TO} ')).parentNode"
    is_zoomed = "document.getElementById('unzoom').style.opacity === '1'"
    zoom = click_ms(page, middle_of(frame), is_zoomed)
    page.evaluate(f"unzoom(); window.prompt = () => '{PATTERN}'; 0")
    search = click_ms(page, middle_of("document.getElementById('search')"), "searching === 1")
    page.evaluate("search_prompt()")
    settle(page)
    return Times(zoom, search)


def run(rounds: int) -> None:
    write_stacks(Path("stacks.folded"))
    output_of([SAMPLER, "report", "stacks.folded", "-o", "report.html"])
    Path("graph.svg").write_text(output_of(["perl", FLAMEGRAPH, "stacks.folded"]))
    ours, theirs = [], []
    # The SVG is slow to open, so each file is opened once and the rounds take turns.
    with sync_playwright() as playwright:
        browsers = [playwright.chromium.launch(executable_path=CHROMIUM) for _ in range(2)]
        report, svg = (browser.new_page() for browser in browsers)
        report_ms = open_ms(report, "report.html", "document.body.ariaBusy === 'false'")
        svg_ms = open_ms(svg, "graph.svg", "true")
        for _ in range(rounds):
            ours.append(time_report(report))
            theirs.append(time_svg(svg))

    def row(path: str, opening: float, times: list[Times]) -> list[str]:
        size = number(Path(path).stat().st_size / 1e6)
        return [path, size, number(opening), *map(spread, zip(*times, strict=True))]

    header = ["file", "MB", "open, ms", "zoom, ms", "search, ms"]
    table(header, [row("report.html", report_ms, ours), row("graph.svg", svg_ms, theirs)])
    ratios(
        ratio(
            f"{action}: report / SVG",
            [getattr(times, action) for times in ours],
            [getattr(times, action) for times in theirs],
            0.1,
        )
        for action in ["zoom", "search"]
    )
