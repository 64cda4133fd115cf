"""The real server, and its page in Chromium; or in Firefox, with SUREFOOT_TEST_BROWSER=firefox."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from own_data import write_csv
from playwright.sync_api import expect, sync_playwright
from reviewing.pages import CLOCK

from surefoot.reviewing.server import Server
from surefoot.reviewing.session import Session
from surefoot.runs.subject import Subject

PATIENCE = 40_000


@pytest.fixture
def command():
    """Run `surefoot review` in a process of its own."""
    started = []

    def start(data, *others):
        flags = [*others, "--model", "linear", "--no-browser", "--json"]
        words = [sys.executable, "-m", "surefoot", "review", data, *flags]
        started.append(process := subprocess.Popen(words, stdout=subprocess.PIPE, text=True))
        process.url = json.loads("".join(process.stdout.readline() for _ in range(4)))["url"]
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def serve():
    """Serve a folder or some rows from this process, which is quicker, and give the address.

    The model does not start before the event `model_may_start` is set.
    """
    started = []

    def start(data, checks="", model_may_start=None):
        if checks:
            Path("checks.csv").write_text("id,label,drawn\n" + checks.replace(" ", "\n"))
        data = data if isinstance(data, str) else write_csv("data.csv", data)
        session = Session(
            Subject.of(data, Path("checks.csv"), {"model": "linear"}), ["--model", "linear"]
        )
        if model_may_start:
            encode = session.job.encode
            object.__setattr__(
                session.job, "encode", lambda p: model_may_start.wait() and encode(p)
            )
        server = Server(session)
        started.append((server, thread := threading.Thread(target=server.run)))
        thread.start()
        return server.address

    yield start
    for server, thread in started:
        server.uvicorn.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def browser():
    name = os.environ.get("SUREFOOT_TEST_BROWSER", "chromium")
    if not (program := shutil.which(name) or shutil.which(f"{name}-browser")):
        pytest.skip(f"{name} is not on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        channel = "moz-firefox" if name == "firefox" else None
        launched = getattr(playwright, name).launch(executable_path=program, channel=channel)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser, serve):
    """Open an address. The page may neither ask another server nor run the data as a script."""
    surprises, context = [], browser.new_context()
    context.set_default_timeout(PATIENCE)
    context.add_init_script(CLOCK)

    def on_dialog(dialog):
        if dialog.type != "beforeunload":
            surprises.append(dialog.message)
        dialog.accept()

    def open_(url):
        page = context.new_page()
        page.on("request", lambda r: r.url.startswith(url) or surprises.append(r.url))
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("dialog", on_dialog)
        page.goto(url)
        page.wait_for_selector(".desk")
        return page

    yield open_
    context.close()
    assert not surprises
