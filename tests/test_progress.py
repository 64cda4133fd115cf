from surefoot.progress import ConsoleProgress


def test_runs_that_end_together_do_not_promise_a_quick_end(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr("rich.console.monotonic", lambda: now)
    progress = ConsoleProgress()
    with progress.stage("Training", 8, unit="runs"):
        for done, seconds in enumerate([597, 600], 1):
            now = seconds
            progress.step()
            progress.status(f"{done}/8")
    assert capsys.readouterr().err.splitlines()[-1] == "2/8; 30:00 left"
