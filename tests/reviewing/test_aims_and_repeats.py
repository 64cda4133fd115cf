"""The page draws for an aim, and asks again, as `--next` does."""

import time
from pathlib import Path

import pandas as pd
import pytest
from helpers import TINY_RUN, allowing, train
from insects import DATA, TRUTH
from own_data import questions
from playwright.sync_api import expect
from reviewing.pages import answer, go, open_card, saved

import surefoot
from surefoot.reviewing.answers import Answer, Edit
from surefoot.reviewing.browsing import Query
from surefoot.reviewing.queue import Tab
from surefoot.reviewing.session import Session
from surefoot.runs.aims import Aim
from surefoot.runs.subject import Subject

CHECKS = Path("checks.csv")


@pytest.fixture
def opened():
    sessions = []

    def open_(**given):
        DATA.to_csv("data.csv", index=False)
        sessions.append(Session(Subject.of("data.csv", CHECKS, {"model": "linear"}), **given))
        sessions[-1].findings.start()
        return sessions[-1]

    yield open_
    for session in sessions:
        session.close()


def learnt(session):
    session.file.refresh()
    session.findings.renew()
    deadline, findings = time.monotonic() + 60, session.findings
    while not (findings.opinion and findings.opinion.rows.checked == session.file.rows.checked):
        assert time.monotonic() < deadline and not findings.error
        time.sleep(0.02)
    return session


def say(session, row, now):
    reply = session.save(Tab(), session.identity, [Edit(row, session.file.answer(row), now)])
    assert not reply["refused"]


def answer_some(session, count):
    shown = []
    for number in range(count):
        shown.append(
            sample := (session if number % 10 else learnt(session)).state(Tab())["queue"][0]
        )
        say(
            session,
            sample["row"],
            Answer("class", TRUTH.iloc[sample["row"] % 900], sample["drawn"]),
        )
    return shown


def test_rows_for_an_estimate_are_blind_and_keep_their_chances(opened):
    session = opened(aim=Aim("estimate"))
    assert all(sample["blind"] for sample in answer_some(session, 120))
    checks = pd.read_csv(CHECKS).query("drawn != 'again'")
    assert (checks.drawn == "chosen").all() and checks.chance.max() > 3 * checks.chance.min()
    found = surefoot.estimate("data.csv", checked=CHECKS, model="linear", progress=False)
    low, high = found.label_accuracy["interval"]
    assert low < (DATA.label == TRUTH.values).mean() < high and found.worth > 200
    assert "more checks" in learnt(session).progress()["advice"]["reason"]

    before = CHECKS.read_text()
    session, row = opened(), int(pd.read_csv(CHECKS).id.drop_duplicates(keep=False).iloc[0][3:])
    say(session, row, Answer())
    assert session.samples([row])[0]["blind"]
    say(session, row, Answer("class", TRUTH.iloc[row], "chosen"))
    assert CHECKS.read_text() == before


def test_some_rows_are_asked_again_blind_and_get_lines_of_their_own(opened):
    session = opened(checker="first")
    again = [sample for sample in answer_some(session, 130) if sample["row"] >= 900]
    assert 4 <= len(again) <= 12
    assert all(sample["blind"] and sample["answer"]["kind"] == "none" for sample in again)
    checks = pd.read_csv(CHECKS)
    assert (checks.id.duplicated() == (checks.drawn == "again")).all()
    assert (checks.drawn == "again").sum() == len(again) and (checks.checker == "first").all()
    repeats = learnt(session).progress()["repeats"]
    assert repeats["answers"] == repeats["agreed"] == len(again)

    say(session, again[-1]["row"], Answer())
    assert pd.read_csv(CHECKS).drawn.tolist().count("again") == len(again) - 1


def test_changing_a_first_answer_leaves_the_others_of_its_row(opened):
    others = "s0-1,bee,again,first\ns0-1,wasp,chosen,second\n"
    CHECKS.write_text(f"id,label,drawn,checker\ns0-1,ant,chosen,first\n{others}")
    say(session := opened(), 1, Answer("class", "wasp", "chosen"))
    assert CHECKS.read_text().endswith(f"s0-1,wasp,chosen,first\n{others}")
    say(session, 1, Answer())
    assert CHECKS.read_text() == f"id,label,drawn,checker\n{others}"
    assert session.file.answer(1).label == "bee" and not session.file.notice


@allowing(*TINY_RUN)
def test_classes_are_named_and_described_as_they_turn_up(command, visit, no_report):
    rows = pd.DataFrame(questions(90))
    rows[["text"]].to_csv("texts.csv", index=False)
    page, named = visit(command("texts.csv", "--label-column", "none").url), set()
    for count in range(1, 41):
        label = rows.label[rows.text == page.inner_text(".stage .text")].iloc[0]
        new = "+" * bool(named) + f"{label}: <i>about</i> {label}"
        answer(page, f"{label if label in named else new}\n")
        named.add(label)
        checks = saved(page, count)
    expect(page.get_by_role("option", name="<i>about</i> food")).to_be_visible()
    assert {(row["label"], row["class_description"]) for row in checks} == {
        (name, f"<i>about</i> {name}") for name in rows.label
    }
    go(page, "Browse", "All")
    expect(page.locator(".card .guess").first).to_be_visible()
    run = train("texts.csv", label_column="none", checked="checks.csv", model="linear")
    assert (surefoot.load(run.out).decide(rows[["text"]]).prediction == rows.label).mean() > 0.9


def test_a_disagreement_is_listed_and_a_third_answer_settles_it(serve, visit):
    lines = "1,bank,chosen,first\n2,bank,chosen,first\n1,food,chosen,second\n2,bank,chosen,second\n"
    CHECKS.write_text(f"id,label,drawn,checker\n{lines}")
    page = visit(serve(questions(30)))
    go(page, "Browse", "Disagreements")
    expect(page.locator(".card .labels")).to_have_text("bank (first), food (second)")
    open_card(page.locator(".card"))
    answer(page, "food\n")
    expect(page.locator(".card .badge")).to_contain_text("food")
    page.wait_for_selector("#saving.saved")
    assert pd.read_csv(CHECKS).iloc[-1][["id", "label", "drawn"]].tolist() == [1, "food", "again"]
    page.reload()
    expect(page.get_by_text("No answers disagree")).to_be_visible()


def test_two_people_on_one_file_get_different_samples(opened):
    sessions, same = [opened(checker=name) for name in ("first", "second")], 0
    for turn in range(40):
        samples = [(s if turn % 5 else learnt(s)).state(Tab())["queue"][0] for s in sessions]
        same += samples[0]["row"] == samples[1]["row"]
        for session, sample in zip(sessions, samples, strict=True):
            now = Answer("class", TRUTH.iloc[sample["row"] % 900], sample["drawn"])
            session.save(Tab(), session.identity, [Edit(sample["row"], Answer(), now)])
    assert same <= 4
    assert pd.read_csv(CHECKS).checker.value_counts().min() >= 36


def test_answering_another_persons_sample_adds_an_answer_and_progress_counts_it(opened):
    before = "id,label,drawn,checker\ns0-1,ant,chosen,first\ns0-2,bee,chosen,first\n"
    CHECKS.write_text(before)
    session = learnt(opened(checker="second"))
    late = Edit(2, Answer(), Answer("class", "bee", "chosen"))
    assert not session.save(Tab(), session.identity, [late])["refused"]
    [listed] = session.listing(Query("history", search="s0-1"))["rows"]
    assert session.samples([listed])[0]["said"] == [("first", "ant")]
    say(session, listed, Answer("class", "wasp", "chosen"))
    said = pd.read_csv(CHECKS)[["label", "checker"]].agg(" ".join, axis=1).tolist()
    assert said == ["ant first", "bee first", "bee second", "wasp second"]
    assert learnt(session).progress()["repeats"].items() >= {"answers": 2, "agreed": 1}.items()
    say(session, listed, Answer())
    assert len(pd.read_csv(CHECKS)) == 3


def test_a_promise_is_forecast_for_classes_that_were_named_on_the_page():
    DATA.drop(columns="label").to_csv("data.csv", index=False)
    subject = Subject.of("data.csv", CHECKS, {"model": "linear", "label_column": "none"})
    session = Session(subject, aim=Aim.of(None, 0.9))
    for row in range(60):
        say(session, row, Answer("class", TRUTH.iloc[row], "random"))
    session.findings.start()
    try:
        assert learnt(session).findings.opinion.outlook[-1]["answered"] > 0.5
    finally:
        session.close()
