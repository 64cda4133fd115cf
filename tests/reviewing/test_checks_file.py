"""What the page does to the checks file, and that its random rows stay a fair sample."""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY_RUN, allowing, train
from own_data import questions, read_csv, write_csv

import surefoot
from surefoot import InputError
from surefoot.reviewing.answers import Answer, Edit
from surefoot.reviewing.browsing import Query
from surefoot.reviewing.estimates import advice
from surefoot.reviewing.queue import Plan, Queue, Tab
from surefoot.reviewing.session import NotSaved, Session
from surefoot.runs.subject import Subject

ROWS = [{"id": f"t{row}", **cells} for row, cells in enumerate(questions(150))]
CHECKS = Path("checks.csv")
NONE, DROP = Answer(), Answer("drop", "", "chosen")


def opened(checks=CHECKS, rows=ROWS):
    write_csv("data.csv", rows)
    return Session(Subject.of("data.csv", checks, {"model": "linear"}))


def chosen(label):
    return Answer("class", label, "chosen")


def say(session, row, now, was=None):
    edit = Edit(row, session.file.answer(row) if was is None else was, now)
    return session.save(Tab(), session.identity, [edit])


def answer_next(session, kind="class"):
    sample = session.state(Tab())["queue"][0]
    label = ROWS[sample["row"]]["label"] * (kind == "class")
    say(session, sample["row"], Answer(kind, label, sample["drawn"]))
    return sample["row"]


def listed():
    return [(row["id"], row["label"], row["drawn"]) for row in read_csv(CHECKS)]


@pytest.mark.filterwarnings("ignore::surefoot.SurefootWarning")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_what_a_person_added_survives(encoding):
    lines = [
        "Prüfung;;;",
        "ID;Notiz;Label;Summe",
        't1;"zwei\r\nZeilen; ü";food;=1+1',
        ";;;",
        "t2;007;;1,5",
    ]
    CHECKS.write_bytes("\r\n".join([*lines, ""]).encode(encoding))
    session = opened()
    say(session, 1, chosen("bank"))
    say(session, 2, chosen("sport"))
    say(session, 2, NONE)
    say(session, 5, DROP)
    found = CHECKS.read_bytes().decode("utf-8-sig")
    assert found.startswith(
        "Prüfung;;;\r\nID;Notiz;Label;Summe;drawn;given_label\r\n"
        't1;"zwei\r\nZeilen; ü";bank;=1+1;chosen;\r\n'
    )
    assert sorted(found.split("\r\n")[4:]) == [
        *("", ";;;;;", "t2;007;;1,5;chosen;", "t5;;drop;;chosen;sport")
    ]
    assert opened().file.answers == session.file.answers


def test_an_edit_made_elsewhere_is_kept_and_a_broken_file_is_left_alone():
    session = opened()
    say(session, 0, chosen("bank"))
    CHECKS.write_text(CHECKS.read_text() + "t7,sport,chosen,\n")
    reply = say(session, 7, chosen("bank"), was=NONE)
    assert [(r["row"], r["answer"]["label"]) for r in reply["refused"]] == [(7, "sport")]
    CHECKS.write_text(broken := CHECKS.read_text() + "t999,food,chosen,\n")
    with pytest.raises(NotSaved, match=r"line 4.*'t999'"):
        say(session, 3, DROP)
    assert CHECKS.read_text() == broken and "t999" in session.state(Tab())["trouble"]
    CHECKS.write_text(broken.replace("t999", "t9"))
    say(session, 3, DROP)
    assert [id_ for id_, *_ in listed()] == ["t0", "t7", "t9", "t3"]


def test_answers_that_a_stale_spreadsheet_saved_over_are_kept_aside():
    session = opened()
    answer_next(session)
    stale = CHECKS.read_bytes()
    answer_next(session), answer_next(session)
    newest = CHECKS.read_bytes()
    CHECKS.write_bytes(stale)
    assert "2 answers" in session.state(Tab())["notice"]
    assert Path("checks.kept-1.csv").read_bytes() == newest


@pytest.mark.parametrize("now", [chosen("food"), NONE])
def test_a_change_that_an_old_copy_was_saved_over_is_kept_aside(now):
    session = opened()
    say(session, 0, chosen("bank")), say(session, 1, DROP)
    stale = CHECKS.read_bytes()
    say(session, 0, now)
    newest = CHECKS.read_bytes()
    CHECKS.write_bytes(stale)
    assert "1 answer." in session.state(Tab())["notice"]
    assert Path("checks.kept-1.csv").read_bytes() == newest


def test_an_answer_that_could_not_be_written_does_not_count_as_saved():
    session = opened(Path("later/checks.csv"))
    Path("later").write_text("a file where the folder should be")
    with pytest.raises(NotSaved, match=r"later/checks\.csv"):
        say(session, 0, DROP)
    assert session.state(Tab())["answered"] == 0
    Path("later").unlink()
    say(session, 1, DROP)
    assert [row["id"] for row in read_csv("later/checks.csv")] == ["t1"]


def test_two_servers_share_a_file_and_a_repeated_request_is_harmless():
    one, other = opened(), opened()
    say(one, 0, chosen("food"), was=NONE)
    say(other, 1, DROP, was=NONE)
    say(one, 0, chosen("food"), was=NONE)
    assert say(other, 0, chosen("sport"), was=NONE)["refused"]
    assert listed() == [("t0", "food", "chosen"), ("t1", "drop", "chosen")]


def test_a_random_row_is_blind_and_cannot_be_drawn_anew():
    session = opened()
    queue = session.state(Tab())["queue"]
    assert {key for sample in queue for key in sample} == {
        *("row", "answer", "cells", "more", "blind", "shortlist", "drawn")
    }
    first, unsure, third = (
        answer_next(session),
        answer_next(session, "unsure"),
        answer_next(session),
    )
    assert [first, unsure, third] == [sample["row"] for sample in queue[:3]]
    assert "given" not in session.samples([unsure])[0]
    say(session, first, NONE)
    assert [s["row"] for s in opened().state(Tab())["queue"][:2]] == [first, queue[3]["row"]]
    for row in (unsure, first):
        say(session, row, chosen("food"))
    assert listed()[:2] == [(f"t{first}", "food", "random"), (f"t{unsure}", "food", "random")]


def test_no_list_gives_away_a_blind_label_or_offers_a_waiting_random_row():
    CHECKS.write_text("id,label,drawn,unsure\nt0,,random,yes\nt3,,random,\n")
    session = opened()
    assert {0, 3} & {*session.listing(Query("all"))["rows"]} == {0}
    assert session.listing(Query("all", label="bank"))["rows"] == list(range(6, 150, 3))


def test_a_waiting_random_row_that_is_picked_by_hand_is_chosen_until_that_is_undone():
    write_csv("data.csv", ROWS)
    waiting = surefoot.review("data.csv", next=3, out=CHECKS, progress=False).id.tolist()
    session, last = opened(), int(waiting[2][1:])
    assert [f"t{sample['row']}" for sample in session.state(Tab())["queue"][:3]] == waiting
    before = session.file.answer(last)
    say(session, last, DROP)
    answer_next(session)
    assert [(id_, drawn) for id_, _, drawn in listed()] == [
        *((waiting[2], "chosen"), (waiting[0], "random"), (waiting[1], "random"))
    ]
    say(session, last, before)
    assert listed()[0] == (waiting[2], "", "random")


def test_a_silent_tabs_rows_go_to_others_and_so_do_the_last_ones(monkeypatch):
    queue = Queue(np.arange(20), 0)
    one, two, three = ([*queue.deal(Tab(tab), {}, {}, Plan(), 100)] for tab in "abc")
    assert sorted(one + two) == list(range(20)) and three == one[::-1]
    monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 600)
    assert [*queue.deal(Tab("b"), {}, {}, Plan(), 100)] == one


@pytest.mark.parametrize("tabs", ["a", "abc"])
def test_random_rows_stay_fair_when_a_person_clears_out_the_suspects_meanwhile(tabs):
    """Des Raj's estimate is unbiased if each is uniform among the rows that are not above it."""
    count, wrong, values = 400, 120, []
    for seed in range(200):
        queue, answers = Queue(np.arange(count), seed), {}
        for step in range(16):
            if step == 2:
                answers |= {row: chosen("b") for row in range(80) if row not in answers}
            owed = max(0, 100 - sum(answer.drawn == "random" for answer in answers.values()))
            *_, last = (
                queue.deal(Tab(tab), answers, {}, Plan(range(80, 200)), owed) for tab in tabs
            )
            for row, drawn in last.items():
                answers[row] = Answer("class", "b" if row < wrong else "a", drawn)
        hits = np.array([answer.label == "b" for answer in answers.values()])
        is_random = np.array([answer.drawn == "random" for answer in answers.values()])
        totals = np.cumsum(hits) - hits + (count - np.arange(len(hits))) * hits
        values.append(totals[is_random].mean() / count)
    assert is_random.sum() == 115
    assert np.mean(values) == pytest.approx(wrong / count, abs=0.005)


@pytest.mark.filterwarnings("ignore:.*adds to the data's classes")
def test_training_reads_new_classes_however_odd_or_close_to_an_old_one():
    session, names = opened(), ["banks", "=SUM(A1)", 'x, "y"']
    for row, name in enumerate([*names, " FOOD "]):
        say(session, row, chosen(name))
    with pytest.raises(InputError, match="cannot be the name"):
        say(session, 9, chosen("Drop"))
    assert "'=SUM" in CHECKS.read_text()
    classes = surefoot.plan("data.csv", checked=CHECKS, model="linear")["data"]["classes"]
    assert classes == ["bank", "food", "sport", *sorted(names)]
    assert opened().file.answers == session.file.answers


def checks_behind(opinion):
    return opinion.of_checks[0]["rows"]


def test_the_model_learns_a_new_class_in_the_background_and_finds_more_of_it():
    rows = [row | {"label": row["label"].replace("sport", "food")} for row in ROWS]
    rows[149]["label"] = ""
    session = opened(rows=rows)
    session.findings.start()
    for row in range(60):
        say(session, row, Answer("class", ROWS[row]["label"], "random"))
    deadline = time.monotonic() + 120
    while not (opinion := session.findings.opinion) or checks_behind(opinion) < 60:
        assert session.findings.error is None and time.monotonic() < deadline
        session.listing(Query("suspects"))
        time.sleep(0.05)
    found = session.listing(Query("suspects", label="food", suggested="sport", unanswered=True))[
        "rows"
    ]
    session.close()
    assert sorted(found) == list(range(62, 149, 3))
    [unlabelled] = session.samples([149])
    assert (unlabelled["given"], unlabelled["guess"]["name"]) == (None, "sport")


@pytest.mark.parametrize(
    ("most_wrong", "checks", "right", "left", "title"),
    [
        (0.3, 300, (0.7, 0.8, 0.85), 9, "More checks still pay"),
        (0.3, 300, (0.7, 0.85, 0.85), 9, "The gain has levelled off"),
        (0.3, 100, (0.7, 0.85, 0.85), 9, "Keep going"),
        (0.04, 100, (0.99, 0.99, 0.99), 9, "The labels are mostly right"),
        (0.3, 100, (0.7, 0.8, 0.85), 0, "Every sample is checked"),
    ],
)
def test_whether_more_checks_pay(most_wrong, checks, right, left, title):
    curve = [{"checks": checks * n // 2, "value": value} for n, value in enumerate(right)]
    assert advice({"interval": [0, most_wrong]}, curve, left)["title"] == title


def test_checks_go_on_paying_where_most_rows_have_no_label():
    curve = [{"checks": 150 * n, "value": value} for n, value in enumerate((0.5, 0.7, 0.8))]
    for wrong in (None, {"interval": [0, 0.04]}):
        assert advice(wrong, curve, 9, unlabelled=0.8)["title"] == "More checks still pay"


def test_with_votes_the_consensus_is_judged_before_the_model_is_ready():
    write_csv("data.csv", [row | {"label": "food" if n else "bank"} for n, row in enumerate(ROWS)])
    votes = [{"id": row["id"], "annotator": "ann", "label": row["label"]} for row in ROWS]
    write_csv("votes.csv", votes)
    write_csv(CHECKS, [{"id": r["id"], "label": r["label"], "drawn": "random"} for r in ROWS[:40]])
    session = Session(Subject.of("data.csv", CHECKS, {"model": "linear", "votes": "votes.csv"}))
    figures = session.progress()
    assert (figures["wrong"]["value"], figures["changed"]) == (0, 0)


@allowing(*TINY_RUN)
def test_a_runs_check_csv_is_answered_in_its_own_columns(no_report):
    train(write_csv("data.csv", ROWS), model="linear")
    before = read_csv("run/check.csv")
    session = Session(Subject.of("run", "run/check.csv", {}))
    for _ in range(2):
        answer_next(session)
    say(session, int(before[9]["id"][1:]), DROP)
    after = read_csv("run/check.csv")
    assert [(row["id"], row["true_label"], row["drawn"]) for row in after[:4]] == [
        *((row["id"], row["label"], "random") for row in before[:2]),
        *((before[9]["id"], "drop", "chosen"), (before[2]["id"], "", "random")),
    ]
    assert {(r["id"], r["label"]) for r in after} == {(r["id"], r["label"]) for r in before}


def test_a_class_called_drop_is_told_from_dropping():
    rows = [row | {"label": row["label"].replace("bank", "drop")} for row in ROWS]
    session = opened(rows=rows)
    say(session, 1, chosen("drop"))
    say(session, 2, DROP)
    assert opened(rows=rows).file.answers == {1: chosen("drop"), 2: DROP}


def test_the_data_is_never_the_checks_file(cli):
    Path("folder").mkdir()
    before = Path(write_csv("folder/train.csv", ROWS)).read_bytes()
    for data in ("folder", "folder/train.csv"):
        ended = cli("review", data, "--checked", "folder/train.csv")
        assert ended.status == 2 and "part of the data" in ended.err
    assert Path("folder/train.csv").read_bytes() == before
    assert "CSV or TSV" in cli("review", "folder", "--checked", "checks.xlsx").err
    assert "no effect" in cli("review", "folder", "--next", 3, "--port", 9).err
    assert "no effect" in cli("review", "folder", "--out", "next.csv").err


def test_a_run_stands_for_its_data_options_and_checks(cli, no_report):
    pd.DataFrame(ROWS).rename(columns={"label": "team"}).to_csv("data.csv", index=False)
    write_csv("mine.csv", [{"id": row["id"], "label": row["label"]} for row in ROWS[:140]])
    train("data.csv", label_column="team", checked="mine.csv", model="linear")
    asked = json.loads(cli("review", "run", "--next", 50, "--json").out)
    assert asked["random"] + asked["chosen"] == 10
    command = Session(Subject.of("run", None, {})).command()
    assert command == (
        "surefoot train data.csv --recipe run/recipe.toml --checked mine.csv "
        "--out runs/data-checked"
    )
    assert cli(*command.split()[1:], "--plan").status == 0
    Path("data.csv").unlink()
    assert "no longer there" in cli("review", "run").err
