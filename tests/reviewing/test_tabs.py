"""Several tabs on one checks file, and saves that fail."""

import errno
import os
from pathlib import Path

from own_data import questions, write_csv
from playwright.sync_api import expect
from reviewing.pages import answer, card, click, go, labels, open_card, poll, saved


def text(page):
    return page.inner_text(".stage .text")


def test_each_tab_gets_other_samples_and_a_reload_the_same(serve, visit):
    url = serve(questions())
    page, other = visit(url), visit(url)
    first = text(page)
    page.reload()
    assert text(page) == first
    seen = []
    for tab in (page, other, other, page):
        seen.append(text(tab))
        answer(tab, "1")
    poll(page)
    assert len(saved(page, 4)) == len(set(seen)) == 4
    page.keyboard.press("ArrowLeft")
    saved(page, 3)
    poll(other)
    answer(other, "1")
    assert text(other) != text(page) == seen[3]
    page.goto(f"{url}icon.svg")
    assert text(visit(url)) == seen[3]


def test_one_tab_neither_undoes_nor_overwrites_anothers_answer(serve, visit):
    rows = questions(20)
    url = serve(rows)
    tabs = page, other = visit(url), visit(url)
    for tab in tabs:
        go(tab, "Browse", "All")
    for id_, key in ((4, "1"), (5, "2")):
        for tab in tabs:
            open_card(card(tab, id_))
        answer(page, "1")
        saved(page, id_ - 3)
        answer(other, key)
        saved(other, id_ - 3)
    expect(other.locator(".conflicts li")).to_contain_text([rows[5]["text"]])
    answer(other, "z")
    assert labels(other, 2) == ["bank", "bank"]

    go(page, "History")
    expect(page.locator(".card .id")).to_contain_text(["id 5", "id 4"])
    with other.expect_response("**/api/save"):
        click(other.get_by_role("button", name="Use mine"))
    open_card(card(other, 4))
    with other.expect_response("**/api/save"):
        answer(other, "3")
    poll(page)
    expect(page.locator(".card .badge")).to_have_text(["sport", "food"])
    expect(page.locator(".card .id")).to_contain_text(["id 4", "id 5"])


def test_an_undo_holds_although_the_answers_reply_was_lost(serve, visit):
    page = visit(serve(questions()))
    page.evaluate("""() => {
      const real = fetch;
      window.fetch = async (address, options) => {
        const reply = await real(address, options);
        if (address.endsWith("save")) throw ((window.fetch = real), new TypeError());
        return reply;
      };
    }""")
    answer(page, "1")
    expect(page.locator("#saving.failed")).to_be_visible()
    page.keyboard.press("ArrowLeft")
    assert labels(page, 0) == [""]


def test_on_a_full_disk_answers_wait_and_do_not_count_as_saved(serve, visit, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    page = visit(serve(questions(), "0,bank,chosen"))
    expect(page.locator("#working")).to_be_hidden()
    before = Path("checks.csv").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        answer(page, "2", "3")
        expect(page.locator("#saving.failed")).to_have_text("2 not saved")
        expect(page.get_by_role("alert")).to_contain_text(os.strerror(errno.ENOSPC))
        assert Path("checks.csv").read_bytes() == before
    assert labels(page, 3) == ["bank", "food", "sport"]


def test_no_answer_is_lost_to_a_kill_or_a_reload(command, visit):
    write_csv("data.csv", questions())
    server = command("data.csv")
    page = visit(server.url)
    answer(page, "2")
    saved(page, 1)
    server.kill(), server.wait()
    answer(page, "3", "2")
    expect(page.get_by_role("alert")).to_contain_text("2 answers not saved yet")
    assert command("data.csv").url == server.url
    assert labels(page, 3) == ["food", "sport", "food"]

    Path("checks.csv").write_text((good := Path("checks.csv").read_text()) + "nobody,,,,\n")
    answer(page, "1")
    expect(page.get_by_role("alert")).to_contain_text("'nobody'")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("1 answer not saved yet")
    Path("checks.csv").write_text(good)
    assert labels(page, 4)[-1] == "bank"
