import os
import shutil
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest

from surefoot import SurefootWarning


def pytest_collection_modifyitems(items):
    """Stored data may draw any caution, as long as it opens."""
    for item in items:
        if item.path.parent.name == "released":
            item.add_marker(pytest.mark.filterwarnings("default::surefoot.SurefootWarning"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SUREFOOT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SUREFOOT_TEST_DATA")
    if not folder:
        pytest.skip("SUREFOOT_TEST_DATA does not name the folder of public test data")
    return Path(folder)


@dataclass
class Ended:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command line in this process."""
    from surefoot.cli.app import main

    def run(*arguments):
        capsys.readouterr()
        printing = warnings.catch_warnings(action="default", category=SurefootWarning)
        with printing, pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return Ended(exit_.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def python():
    """Run code in a new interpreter, and return what it prints."""

    def run(code):
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def open_page():
    """Open a file in Chromium, and fail if it asks the network for anything or shows a dialog."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    surprises = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])

        def open_(path):
            page = browser.new_page(viewport={"width": 1100, "height": 900}, offline=True)
            page.on(
                "request", lambda r: r.url.startswith(("file:", "data:")) or surprises.append(r)
            )
            page.on("dialog", lambda dialog: (surprises.append(dialog), dialog.dismiss()))
            page.on("console", lambda line: line.type == "error" and surprises.append(line.text))
            page.goto(Path(path).resolve().as_uri())
            return page

        yield open_
        browser.close()
    assert not surprises


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes longer than these tests' training, and has tests of its own."""
    monkeypatch.setattr("surefoot.runs.training.write_run_report", lambda run, path: None)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("surefoot.reports.study_page._figures", lambda *_: [])
