"""How quick the review page is, in Chromium, on generated texts or on photos.

python benchmarks/review_page.py [--samples 100000] [--classes 10] [--photos FOLDER]
python benchmarks/review_page.py --texts FILE [--truth FILE] [--answers 200]

The key's time runs from its event to the frame after the next sample, with its picture, is drawn.
The label model keeps learning in the background meanwhile.

With --texts it counts the keys of somebody who knows each true class: the last column of --truth,
or else of the texts. They press the class's key if it has one. If not, they type its name from the
start until it is highlighted, and press Enter.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

LOOK = 300
"""Milliseconds before each answer. The page ignores one that comes much sooner."""
OPTIONS = """() => [...document.querySelectorAll(".options [role=option]")].map((option) => [
  option.querySelector("bdi").textContent,
  option.querySelector("kbd")?.textContent,
])"""
WATCH = """() => {
  window.times = { shown: [], saved: [] };
  const frame = () => new Promise((go) => requestAnimationFrame(() => setTimeout(go)));
  const now = () => document.querySelector(".stage .content");
  addEventListener("keydown", async ({ key, timeStamp }) => {
    if (key !== "Enter") return;
    const before = now();
    do await frame();
    while (!now() || now() === before || now().querySelector("img")?.complete === false);
    times.shown.push(performance.now() - timeStamp);
    while (!document.querySelector("#saving.saved")) await frame();
    times.saved.push(performance.now() - timeStamp);
  }, true);
}"""


def write_texts(path, samples, classes):
    random = np.random.default_rng(0)
    true = random.integers(classes, size=samples)
    words = np.c_[
        true[:, None] * 5 + random.integers(5, size=(samples, 3)),
        1000 + random.integers(3000, size=(samples, 6)),
    ]
    given = np.where(random.random(samples) < 0.2, (true + 1) % classes, true)
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    pd.DataFrame({"text": texts, "label": [f"topic {n}" for n in given]}).to_csv(path, index=False)


def timed(name, page, act, until):
    began = time.perf_counter()
    act()
    page.wait_for_function(f"() => {until}")
    print(f"  {name}: {1000 * (time.perf_counter() - began):,.0f} ms", flush=True)


def measure(page, answers):
    timed("model ready", page, lambda: None, "document.querySelector('#working').hidden")
    page.evaluate(WATCH)
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def page_cpu():
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    names = page.locator(".options .name").all_inner_texts()
    before = page_cpu()
    for number in range(answers):
        page.wait_for_timeout(LOOK)
        page.fill(".picker input", names[number % len(names)])
        page.keyboard.press("Enter")
    page.wait_for_function(f"() => times.saved.length === {answers}")
    print(f"  the page's CPU time an answer: {1000 * (page_cpu() - before) / answers:.0f} ms")
    for name, times in page.evaluate("times").items():
        ends = np.percentile(times, [50, 95, 100])
        print("  key to {}: median {:.0f} ms, 95% {:.0f}, most {:.0f}".format(name, *ends))
    pager = "document.querySelector('.pager span')?.textContent"
    timed("Browse", page, lambda: page.keyboard.type("]]", delay=50), pager)
    for name, act in {
        "all samples": lambda: page.get_by_role("button", name="All", exact=True).click(),
        "next page": lambda: page.keyboard.press("n"),
        "search": lambda: page.get_by_label("Search").fill("12"),
    }.items():
        timed(name, page, act, f"{pager} !== {json.dumps(page.evaluate(pager))}")


def count_keys(page, answers, texts, truth):
    shown = pd.read_csv(texts, dtype=str).text.str.strip()
    true = pd.read_csv(truth or texts, dtype=str).iloc[:, -1]
    by_text, keys = dict(zip(shown, true, strict=True)), []
    page.wait_for_selector("#working", state="hidden")
    page.reload()  # the first sample came before the model
    for number in range(answers):
        page.wait_for_selector(f"#saving.saved:text-is('{number} saved')")
        page.wait_for_timeout(LOOK)
        name = by_text[page.text_content(".stage .text").strip()]
        drawn, typed = page.inner_text(".about .badge"), ""
        key = dict(page.evaluate(OPTIONS))[name]
        while not key and (not typed or page.evaluate(OPTIONS)[0][0] != name):
            typed = name[: len(typed) + 1]
            page.keyboard.press(typed[-1])
        page.keyboard.press(key or "Enter")
        keys.append({"drawn": drawn, "keys": len(typed) + 1})
    for drawn, own in pd.DataFrame(keys).groupby("drawn")["keys"]:
        print(
            f"  {drawn}, {len(own)} answers: median {own.median():g} keys, mean {own.mean():.1f}, "
            f"most {own.max()}; {(own == 1).mean():.0%} take one"
        )


def review(data, scratch, act, *flags):
    command = [sys.executable, "-m", "surefoot", "review", data, *flags, "--no-browser", "--json"]
    with (
        subprocess.Popen(command, cwd=scratch, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            url = json.loads("".join(server.stdout.readline() for _ in range(4)))["url"]
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(1_800_000)
            timed("first sample", page, lambda: page.goto(url), "document.querySelector('.desk')")
            act(page)
        finally:
            server.terminate()


parser = argparse.ArgumentParser()
parser.add_argument("--samples", type=int, default=100_000)
parser.add_argument("--classes", type=int, default=10)
parser.add_argument("--answers", type=int, default=150)
parser.add_argument("--photos", type=Path, help="a folder to review in place of the texts")
parser.add_argument("--texts", type=Path, help="a table on which to count keys")
parser.add_argument("--truth", type=Path, help="its true classes, in the same order")
given = parser.parse_args()
times = partial(measure, answers=given.answers)
with tempfile.TemporaryDirectory() as scratch:
    if given.texts:
        keys = partial(count_keys, answers=given.answers, texts=given.texts, truth=given.truth)
        label = pd.read_csv(given.texts, nrows=1).columns[-1]
        flags = ["--label-column", label, "--model", "linear", "--encoder", "none"]
        review(str(given.texts.absolute()), scratch, keys, *flags)
    elif given.photos:
        review(str(given.photos.absolute()), scratch, times)
    else:
        write_texts(Path(scratch, "texts.csv"), given.samples, given.classes)
        review("texts.csv", scratch, times, "--model", "linear")
