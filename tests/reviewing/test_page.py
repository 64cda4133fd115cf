"""The page's main jobs, from the first answer to a trained model."""

import http.client
import json
import shlex
import shutil
import signal
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from own_data import customers, photo_folder, questions, write_csv
from playwright.sync_api import expect
from reviewing.pages import answer, card, click, go, labels, open_card, poll, saved

HOSTILE = "<img src=x onerror=alert(1)></p><script>alert(2)</script>"


def train_as_told(page, cli):
    go(page, "Progress")
    ended = cli(*shlex.split(page.locator(".command code").inner_text())[1:], "--json")
    assert ended.status == 0, ended.err
    return json.loads(ended.out)


def test_text_from_the_first_answer_to_a_run_with_the_pages_figures(serve, visit, cli, no_report):
    rows = questions(400)
    truth = {row["text"]: row["label"] for row in rows}
    for row in rows[::12]:
        row["label"] = "food"
    drawn = np.random.default_rng(0).permutation(400)[:77]
    page = visit(serve(rows, " ".join(f"{n},{truth[rows[n]['text']]},random" for n in drawn)))
    before = Path("data.csv").read_bytes()
    expect(page.locator("#working")).to_be_hidden()
    answer(page, "-")
    for _ in range(11):
        about, text = page.inner_text(".about"), page.inner_text(".stage .text")
        assert ("Given as" in about) != about.startswith("Random")
        answer(page, str(1 + ["bank", "food", "sport"].index(truth[text])))
    checks = saved(page, 89)
    del checks[77]
    # Three in four; a queue that is renewed under a shown sample shifts the turns by one.
    assert [row["drawn"] for row in checks[80:]].count("chosen") in (5, 6, 7)
    assert all(row["label"] == truth[rows[int(row["id"])]["text"]] for row in checks)
    go(page, "Progress")
    noise = train_as_told(page, cli)["noise"]
    said = "{:.0%}\n\n95% interval {:.0%} to {:.0%}".format
    expect(page.get_by_label("Wrong labels")).to_contain_text(
        said(noise["wrong"], *noise["interval"]), use_inner_text=True
    )
    accuracy, [confusion] = noise["checked"]["accuracy"], noise["checked"]["confusions"]
    expect(page.get_by_label("Accuracy on true classes")).to_contain_text(
        said(accuracy["value"], *accuracy["interval"]), use_inner_text=True
    )
    expect(page.locator("tbody td")).to_have_text(
        ["bank", "food", f"{confusion['count']} of {confusion['of']}", ""]
    )
    assert Path("data.csv").read_bytes() == before

    go(page, "History")
    open_card(page.locator(".card").first)
    answer(page, "-")
    expect(page.locator(".card.dropped")).to_have_count(2)
    saved(page, 89)
    go(page, "Progress")
    expect(page.get_by_label("Accuracy on true classes").locator(".figure")).to_have_text("–")


@pytest.fixture
def browsing(serve, visit):
    """All of 20 samples on one page of Browse, with the focus on the first."""
    page = visit(serve(customers(20)))
    expect(page.locator("#working")).to_be_hidden()
    go(page, "Browse", "All")
    expect(page.locator(".card")).to_have_count(20)
    page.locator(".card").first.focus()
    return page


def test_a_list_that_arrives_after_an_undo_does_not_bring_the_answers_back(browsing):
    page, held = browsing, []
    page.route("**/api/samples", lambda route: held.append(route))
    with page.expect_request("**/api/samples"):
        for key in "ak":
            page.keyboard.press(key)
    saved(page, 20)
    page.route("**/api/save", lambda route: None)  # so the server never hears of the undo
    page.keyboard.press("z")
    old_card = page.query_selector(".card")
    for route in held:
        route.continue_()
    old_card.wait_for_element_state("hidden")
    page.keyboard.press("a")
    assert page.locator(".selection b").text_content() == "20 selected"


def test_the_key_after_a_dialog_closes_reaches_the_list(browsing):
    page = browsing
    for key in "ac":
        page.keyboard.press(key)
    # The focus cannot go back to a card that was drawn anew, so it lingers in the dialog.
    is_open_again = page.evaluate("""async () => {
      document.querySelector(".card").remove();
      document.querySelector("dialog").close();
      await null;
      const key = new KeyboardEvent("keydown", { key: "c", bubbles: true });
      document.activeElement.dispatchEvent(key);
      return Boolean(document.querySelector("dialog[open]"));
    }""")
    assert is_open_again


def test_a_table_is_browsed_corrected_in_bulk_and_trained_on(serve, visit, cli, no_report):
    rows = customers(300)
    oldest = sorted(range(300), key=lambda index: rows[index]["age"])[-90::30]
    for index, row in enumerate(rows):
        row["label"] = "old" if row["age"] > 50 and index not in oldest else "young"
    page = visit(serve(rows))
    expect(page.locator(".stage dt")).to_have_text(["age", "plan", "spend"])
    answer(page, "1", "2")
    page.keyboard.press("ArrowLeft")
    answer(page, "?")
    assert [(row["label"], row["unsure"]) for row in saved(page, 2)] == [("old", ""), ("", "yes")]
    go(page, "Browse")
    page.wait_for_selector(".card")
    suspects = page.locator(".card").count()
    page.get_by_label("Search").fill(str(rows[oldest[0]]["age"]))
    expect(page.locator(".card")).to_have_count(1)
    page.get_by_label("Search").fill("")
    expect(page.locator(".card")).to_have_count(suspects)
    page.get_by_label("Search").press("Enter")
    for key in "as":
        page.keyboard.press(key)
    bulk = {row["id"]: row for row in saved(page, 2 + suspects)[2:]}
    assert {*map(str, oldest)} <= bulk.keys()
    assert all(r["drawn"] == "accepted" and r["label"] != r["given_label"] for r in bulk.values())
    page.keyboard.press("z")
    assert len(saved(page, 2)) == 2
    for key in ("a", "c", "Escape", "c", "y", "o", "Enter"):
        page.keyboard.press(key)
    assert {row["label"] for row in saved(page, 2 + suspects)[2:]} == {"young"}
    answer(page, "z")
    saved(page, 2)
    go(page, "History")
    open_card(page.locator(".card").first)
    expect(page.locator("dialog .about")).to_contain_text("stays hidden")
    answer(page, "2")
    expect(page.locator(".card").first).to_contain_text("given")
    assert [(r["label"], r["drawn"]) for r in saved(page, 2)] == [
        ("old", "random"),
        ("young", "random"),
    ]
    assert train_as_told(page, cli)["noise"]["checked"]["random"] == 2


def test_photos_are_shown_enlarged_rid_of_copies_and_trained_on(serve, visit, cli, no_report):
    files = photo_folder("photos", each=15, sides=(60, 80))
    shutil.copy(files[0], "photos/red/copy.png")
    page = visit(serve("photos"))
    for _ in range(5):
        address = page.locator(".stage img").get_attribute("src")
        assert not any(
            name in page.locator(".stage").inner_html() for name in ("blue", "green", "red")
        )
        page.wait_for_function("() => document.querySelector('.stage img').naturalWidth >= 60")
        answer(page, "2")
        assert page.locator(".stage img").get_attribute("src") != address
    answer(page, " ")
    assert page.locator("dialog img").bounding_box()["width"] > 1000
    page.keyboard.press("Escape")
    page.keyboard.press("=")
    expect(page.locator(".examples img")).to_have_count(12)
    go(page, "Browse", "Copies")
    click(card(page, "blue/00.png").get_by_role("button"))
    expect(page.locator(".card.dropped")).to_have_count(1)
    assert ("red/copy.png", "drop") in [(row["id"], row["label"]) for row in saved(page, 6)]
    assert train_as_told(page, cli)["data"]["train"] == 45


def test_acting_on_many_samples_spares_the_answers_among_them(serve, visit):
    page = visit(serve(questions(49), "45,sport,random 1,drop,chosen"))
    expect(page.locator("#working")).to_be_hidden()
    go(page, "Browse", "All")
    expect(page.locator(".card")).to_have_count(49)
    page.keyboard.type("aszak")
    answers = {row["id"]: row["label"] for row in saved(page, 49)}
    assert answers["45"] == "sport" and {i for i in answers if answers[i] == "drop"} == {"1"}
    go(page, "History")
    expect(page.locator(".card")).to_have_count(49)
    page.keyboard.type("as")
    expect(page.locator(".card.dropped")).to_have_count(1)
    open_card(page.locator(".card").last)
    expect(page.locator("dialog .about")).to_contain_text("Your answer: sport. Given as bank.")


def test_digits_votes_unlabelled_rows_and_other_data_in_a_narrow_window(command, visit):
    names = {"bank": "0", "food": "1", "sport": "other"}
    rows = [row | {"label": names[row["label"]]} for row in questions()]
    write_csv("votes.csv", [{"id": 3, "annotator": "ann", "label": "0"}])
    rows[5]["label"] = ""
    write_csv("data.csv", rows)
    server = command("data.csv", "--votes", "votes.csv")
    page = visit(server.url)
    page.set_viewport_size({"width": 390, "height": 600})
    answer(page, *"012=")
    assert labels(page, 3) == ["0", "1", "other"]
    expect(page.locator(".examples .class").first).to_be_in_viewport()
    go(page, "Browse", "All")
    open_card(card(page, 3))
    expect(page.locator("dialog .about")).to_contain_text("The consensus is 0.")
    page.keyboard.press("Escape")
    page.get_by_label("Class", exact=True).select_option(label="Without a label")
    expect(page.locator(".card .id")).to_contain_text(["id 5"])
    expect(page.locator(".card")).to_have_count(1)

    go(page, "Check")
    server.kill(), server.wait()
    answer(page, *"01")
    write_csv("data.csv", rows + questions(3, seed=1))
    command("data.csv")
    expect(page.get_by_role("alert")).to_contain_text("The data has changed")
    poll(page)
    with page.expect_event("load"):
        click(page.get_by_role("button", name="Dismiss"))
    assert len(saved(page, 3)) == 3


def test_hostile_text_stays_text_and_only_the_page_is_answered(command, visit):
    names = [f"{HOSTILE} {number:03}" for number in range(149)] + ["card_fee_charged"]
    words = np.random.default_rng(0).integers(10**6, size=600)
    rows = [
        {"id": f"{HOSTILE}{n}", "text": f"{HOSTILE} w{n % 150} {word}", "label": names[n % 150]}
        for n, word in enumerate(words)
    ]
    write_csv("data.csv", rows)
    server = command("data.csv")
    page = visit(server.url)
    expect(page.locator(".stage .text")).to_contain_text(HOSTILE)
    answer(page, "fee ch\n", "none\n")
    page.keyboard.press("Escape")
    page.keyboard.press("+")
    page.keyboard.insert_text(HOSTILE)
    answer(page, "\n", "al 077\n")
    assert [row["label"] for row in saved(page, 3)] == ["card_fee_charged", HOSTILE, names[77]]
    go(page, "History")
    expect(page.locator(".card .badge")).to_have_text([names[77], HOSTILE, "card_fee_charged"])
    assert page.locator("main img, main script").count() == 0

    url = urlsplit(server.url)

    def status(path, body=None, **headers):
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("GET" if body is None else "POST", path, body, headers)
        return connection.getresponse().status

    own, state = f"http://{url.netloc}", f"{url.path}api/state"
    assert url.hostname == "127.0.0.1"
    assert (status(url.path), status(state, '{"tab": {}}', Origin=own)) == (200, 200)
    assert status("/") == status("/wrong/api/state", "{}", Origin=own) == 403
    assert status(url.path, Host="elsewhere.test") == 403
    assert status(state, "{}") == status(state, "{}", Origin="http://elsewhere.test") == 403
    assert status(f"{url.path}..%2Fserver.py") == status(f"{url.path}picture/0/small") == 404
    assert status(f"{url.path}api/samples", '{"rows": [600]}', Origin=own) == 404
    assert status(f"{url.path}api/samples", '{"rows": "x"}', Origin=own) == 400
    server.send_signal(signal.SIGINT)
    assert server.wait(30) == 0
