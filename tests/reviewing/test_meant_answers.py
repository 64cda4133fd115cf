"""The page saves no answer that nobody meant."""

from pathlib import Path

import pytest
from own_data import photo_folder, questions
from playwright.sync_api import expect
from reviewing.pages import answer, card, click, go, labels, look, open_card, saved

CHOSEN = " ".join(f"{row},,chosen" for row in range(8))
"""Rows that wait in the file, so that Check shows them with their labels."""


def with_classes(*names):
    return [row | {"label": names[n % len(names)]} for n, row in enumerate(questions(60))]


def keys(page):
    options = page.locator(".options li:has(kbd)").all_inner_texts()
    return dict(reversed(option.split("\n")[:2]) for option in options)


def double_click(page, element):
    """Slowly, so that the first click has had its effect."""
    look(page)
    element.hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        look(page)


def test_one_gesture_gives_one_answer(serve, visit, browser):
    if browser.browser_type.name == "firefox":
        pytest.skip("Its driver sends a double click as two single ones")
    page = visit(serve(questions(60), CHOSEN))
    double_click(page, page.get_by_role("option", name="sport"))
    double_click(page, page.get_by_role("button", name="Drop"))
    answer(page, "21\n")
    expect(page.locator(".toast")).to_be_visible()
    for _ in range(2):  # held
        look(page)
        page.keyboard.down("1")
    page.keyboard.up("1")
    assert labels(page, 4)[:5] == ["sport", "drop", "food", "bank", ""]

    go(page, "History")
    open_card(card(page, 0))
    answer(page, "\n")
    page.keyboard.press("Escape")
    go(page, "Browse", "All")
    expect(page.locator(".card")).to_have_count(60)
    double_click(page, page.locator(".card .caption").nth(1))
    expect(page.locator("dialog .desk")).to_be_visible()
    page.keyboard.press("Escape")
    card(page, 30).focus()
    page.keyboard.type("\n\n", delay=100)
    expect(page.locator("dialog .desk")).to_be_visible()
    assert labels(page, 4)[:5] == ["sport", "drop", "food", "bank", ""]


def test_a_picture_is_not_answered_before_it_shows(serve, visit):
    photo_folder("photos")
    page, held = visit(serve("photos")), []
    page.route("**/picture/*/medium*", lambda route: held.append(route))
    page.reload(wait_until="domcontentloaded")
    page.wait_for_selector(".desk")
    page.evaluate("clock += 5000")
    page.keyboard.press("1")
    expect(page.locator(".toast")).to_be_visible()
    assert not Path("checks.csv").exists()


def test_a_name_that_starts_like_a_key_is_found(serve, visit):
    page = visit(serve(with_classes("-2", "0", "1", "401k", "plan_529", "+ve"), CHOSEN))
    assert keys(page) == {"0": "0", "1": "1", "+ve": "2", "-2": "3", "401k": "6", "plan_529": "7"}
    for letter in "401k\n":  # by one finger
        answer(page, letter)
    answer(page, "-2\n", "529\n", "+ve\n", "1\n", "/")
    assert labels(page, 6)[:7] == ["401k", "-2", "plan_529", "'+ve", "1", "drop", ""]


def test_a_class_keeps_its_key(serve, visit):
    page = visit(serve(questions(60)))
    answer(page, "+zebra\n", "+moth\n", "+ant\n", "4")
    before = keys(page)
    saved(page, 4)
    go(page, "History")
    for name, key in (("zebra", "6"), ("moth", "1")):
        expect(page.locator("#saving.saved")).to_be_visible()
        expect(oldest := page.locator(".card").nth(3)).to_contain_text(name)
        open_card(oldest)
        answer(page, key)
    assert labels(page, 4) == ["ant", "bank", "ant", "zebra"]
    go(page, "Check")
    page.reload()
    page.wait_for_selector(".desk")
    assert keys(page) == {name: key for name, key in before.items() if name != "moth"}


def test_a_random_sample_whose_answer_is_removed_stays_blind_and_random(serve, visit):
    page = visit(serve(questions(60)))
    answer(page, "1", "?")
    saved(page, 2)
    go(page, "History")
    first = page.locator(".card").first
    open_card(first)
    with page.expect_response("**/api/samples"):
        answer(page, "Delete")
    open_card(first)
    expect(page.locator("dialog .badge")).to_have_text("Random")
    assert page.locator("dialog .tag").count() == first.locator(".id").count() == 0
    answer(page, "2")
    assert [(r["label"], r["drawn"]) for r in saved(page, 2)] == [
        *(("bank", "random"), ("food", "random"))
    ]


def test_the_person_picks_the_copy_that_stays(serve, visit):
    rows = questions(45)
    rows = [rows[1] | {"label": "sport"}, *rows[1:], rows[1], rows[2], rows[2]]
    page = visit(serve(rows, "46,sport,random"))
    go(page, "Browse", "Copies")
    conflict = page.locator(".group > .row .badge")

    def dropped_after_keeping(id_, count):
        click(card(page, id_).get_by_role("button"))
        return {row["id"] for row in saved(page, count) if row["label"] == "drop"}

    expect(conflict).to_have_count(1)
    assert dropped_after_keeping(1, 3) == {"0", "45"}
    expect(conflict).to_have_count(0)
    page.keyboard.press("z")
    expect(conflict).to_have_count(1)
    assert dropped_after_keeping(0, 3) == {"1", "45"}
    assert dropped_after_keeping(2, 4) == {"1", "45", "47"}  # a checked copy stays
    with page.expect_response("**/api/save"):
        click(card(page, 45).get_by_role("button"))
    assert {row["id"] for row in saved(page, 4) if row["label"] == "drop"} == {"0", "1", "47"}


def test_with_many_classes_a_random_sample_has_a_shortlist_that_tells_nothing(serve, visit):
    names = [f"{first}{second}" for first in "abcde" for second in "vwxyz"]
    rows = [{"text": f"{names[n % 25]} w{n}", "label": names[n % 25]} for n in range(250)]
    page = visit(serve(rows))
    expect(page.locator("#working")).to_be_hidden()
    answer(page, "?")
    places, true = set(), []
    for _ in range(4):
        true.append(page.inner_text(".stage .text").split()[0])
        shortlist = keys(page)
        assert len(shortlist) == 8 and [*shortlist] == sorted(shortlist)
        assert page.locator(".tag").count() == 0
        places.add(shortlist[true[-1]])
        answer(page, shortlist[true[-1]])
    unlisted = next(name for name in names if name not in keys(page))
    answer(page, f"{unlisted}\n")
    assert len(places) > 1 and labels(page, 6) == ["", *true, unlisted]


def test_a_misspelled_class_is_no_new_one_unless_that_is_chosen(serve, visit):
    page = visit(serve(with_classes("Health", "Sport"), CHOSEN))
    answer(page, "+Helth\n")
    expect(page.locator(".options li", has_text="did you mean")).to_contain_text("Health")
    page.keyboard.press("ArrowDown")
    answer(page, "\n", "+Helth: of the body\n", "+Weather\n")
    checks = saved(page, 3)[:3]
    assert [row["label"] for row in checks] == ["Helth", "Helth", "Weather"]
    assert checks[1]["class_description"] == "of the body"
