"""How quick the review page is, in Chromium, on generated texts or on photos.

python benchmarks/review_page.py [--samples 100000] [--classes 10] [--photos FOLDER]

The key's time runs from its event to the frame after the next sample, with its picture, is drawn.
The label model keeps learning in the background meanwhile.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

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
        page.fill(".picker input", names[number % len(names)])
        page.keyboard.press("Enter")
        page.wait_for_timeout(200)  # five answers a second, ten times a person's pace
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


def review(data, scratch, answers, *flags):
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
            measure(page, answers)
        finally:
            server.terminate()


parser = argparse.ArgumentParser()
parser.add_argument("--samples", type=int, default=100_000)
parser.add_argument("--classes", type=int, default=10)
parser.add_argument("--answers", type=int, default=150)
parser.add_argument("--photos", type=Path, help="a folder to review in place of the texts")
given = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    if given.photos:
        review(str(given.photos.absolute()), scratch, given.answers)
    else:
        write_texts(Path(scratch, "texts.csv"), given.samples, given.classes)
        review("texts.csv", scratch, given.answers, "--model", "linear")
