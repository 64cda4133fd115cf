"""A list shows what its filters say."""

import threading
import time

from own_data import questions
from playwright.sync_api import expect
from reviewing.pages import answer, click, go, open_card, poll, saved, wait_for_model

ROWS = questions(450)
ROWS[100]["label"] = "sport"


def test_all_is_ranked_once_the_model_is_ready_and_keeps_its_filters(serve, visit):
    page = visit(serve(ROWS, model_may_start=(start := threading.Event())))
    first, pager = page.locator(".card .id").first, page.locator(".pager span").first
    go(page, "Browse", "All")
    expect(first).to_have_text("id 0")
    start.set()
    expect(first).to_contain_text("id 100")
    page.get_by_label("Search").fill("4")
    expect(first).to_have_text("id 4")
    click(page.locator(".items + .pager").get_by_role("button", name="Next"))
    expect(pager).to_contain_text("61–")
    shown = page.locator(".card .id").all_inner_texts()
    for come_back in (page.go_back, lambda: go(page, "Browse")):
        go(page, "History")
        come_back()
        expect(page.locator(".card .id")).to_have_text(shown)
    page.reload()
    expect(page.locator(".card .id")).to_have_text(shown)
    expect(page.get_by_label("Search")).to_have_value("4")

    page.route("**/api/listing", lambda route: route.abort())
    page.get_by_label("Search").fill("449")
    expect(page.locator(".card")).to_have_count(0)
    page.unroute("**/api/listing")
    poll(page)
    expect(page.locator(".card .id")).to_have_text(["id 449"])


def test_a_pair_that_has_gone_stays_the_filter(serve, visit):
    rows = [dict(row) for row in ROWS]
    rows[201]["label"] = "food"
    page = visit(serve(rows))
    wait_for_model(page)
    go(page, "Browse")
    pair = page.get_by_label("Given and suggested")
    pair.select_option(label="sport → food (1)")
    expect(page.locator(".card")).to_have_count(1)
    open_card(page.locator(".card"))
    answer(page, "3")
    saved(page, 1)
    deadline = time.monotonic() + 60
    while page.locator(".card").count():  # until the model has learnt the answer
        assert time.monotonic() < deadline
        page.reload()
        page.wait_for_selector(".card, .placeholder button")
    expect(pair.locator(":checked")).to_have_text("sport → food (0)")
    click(page.get_by_role("button", name="Clear the filters"))
    expect(page.locator(".card .id")).to_contain_text(["id 201"])
