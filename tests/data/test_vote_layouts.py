"""The same votes, as each tool writes them, against the plain table of id, annotator and label."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import options, train
from own_data import questions

import surefoot
from surefoot import InputError
from surefoot.data.readers.sources import read_corpus
from surefoot.data.rows import make_rows

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    pytest.mark.filterwarnings("ignore:.*are read as votes"),
]

DATA = pd.DataFrame(questions(150)).assign(text=lambda d: d.text + d.index.map(" no {}".format))
CLASSES, PEOPLE = sorted({*DATA.label}), ["ann", "bob", "cy"]
RANDOM = np.random.default_rng(0)
WIDE = pd.DataFrame(
    {n: DATA.label.where(RANDOM.random(150) < 0.6, RANDOM.choice(CLASSES, 150)) for n in PEOPLE}
)
WIDE.loc[::5, "cy"] = None
LONG = WIDE.reset_index(names="id").melt("id", var_name="annotator", value_name="label").dropna()
LONG = LONG.sort_values(["id", "annotator"])
WITH_TEXT = LONG.assign(text=DATA.text[LONG.id].to_numpy())
CODES = WIDE.map(lambda name: CLASSES.index(name) if isinstance(name, str) else -1)
SAID = [row.dropna().to_dict() for _, row in WIDE.iterrows()]


def save(content, name="votes.csv"):
    if isinstance(content, pd.DataFrame):
        content.to_csv(name, index=False)
    elif isinstance(content, np.ndarray):
        np.save(name := "votes.npy", content)
    elif isinstance(content, str):
        Path(name).write_text(content)
    elif isinstance(content, list):
        Path(name := "votes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in content))
    else:
        Path(name := "votes.json").write_text(json.dumps(content))
    return name


def rows_of(data, **given):
    asked = options(**given)
    return make_rows(read_corpus(data, asked), asked)


def cast(rows):
    """Each vote's text and class."""
    votes, texts = rows.voted.votes, rows.part.cells["text"]
    return sorted(zip(texts[votes.rows], np.array(rows.classes)[votes.labels], strict=True))


RIGHT = sorted(zip(WITH_TEXT.text, WITH_TEXT.label, strict=True))


def label_studio():
    def annotation(name, label):
        result = [{"from_name": "topic", "type": "choices", "value": {"choices": [label]}}]
        return {"completed_by": PEOPLE.index(name), "result": result, "was_cancelled": False}

    tasks = zip(DATA.text, SAID, strict=True)
    return [
        {"id": n + 1, "data": {"text": text}, "annotations": [*map(annotation, s, s.values())]}
        for n, (text, s) in enumerate(tasks)
    ]


def argilla(listed=list):
    return [
        {
            "id": f"u{n}",
            "status": "completed",
            "_server_id": f"s{n}",
            "text": DATA.text[n],
            "label.responses": listed([*said.values(), CLASSES[0]]),
            "label.responses.users": listed([*said, "dee"]),
            "label.responses.status": listed(["submitted"] * len(said) + ["discarded"]),
            "label.suggestion": DATA.label[n],
            "label.suggestion.score": n / 150,
        }
        for n, said in enumerate(SAID)
    ]


def mturk():
    lines = ["HITId,Reward,WorkerId,AssignmentStatus,Input.text,Answer.topic.label,Approve,Reject"]
    lines += [
        f"H{v.id},$0.02,{v.annotator},Approved,{v.text},{v.label}" for v in WITH_TEXT.itertuples()
    ]
    return "\n".join([*lines, f"H0,$0.02,spam,Rejected,{DATA.text[0]},{CLASSES[0]}"])


EXPORTS = {
    "label studio": label_studio,
    "label studio, csv": lambda: WITH_TEXT.assign(
        id=LONG.id + 1, annotation_id=range(len(LONG)), lead_time=RANDOM.random(len(LONG))
    ),
    "argilla": argilla,
    "argilla, through pandas": lambda: pd.DataFrame(argilla(np.array)),
    "argilla, nested": lambda: [
        {
            "id": f"u{n}",
            "fields": {"text": DATA.text[n]},
            "responses": {"topic": [{"value": v, "user_id": who} for who, v in said.items()]},
        }
        for n, said in enumerate(SAID)
    ],
    "mturk": mturk,
    "toloka": lambda: WITH_TEXT.set_axis(
        ["ASSIGNMENT:task_id", "ASSIGNMENT:worker_id", "OUTPUT:result", "INPUT:text"], axis=1
    ),
    "crowd-kit": lambda: WITH_TEXT.rename(columns={"id": "task", "annotator": "worker"}),
    "doccano": lambda: WITH_TEXT.rename(columns={"annotator": "user"}),
    "texts that repeat": lambda: WITH_TEXT.drop(columns="id"),
    "a column a rater": lambda: WIDE.add_prefix("rater_").assign(text=DATA.text),
    "lists": lambda: [{"text": DATA.text[n], "label": [*s.values()]} for n, s in enumerate(SAID)],
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_is_data_and_votes_at_once(tool):
    file = save(EXPORTS[tool]())
    for given in ({}, {"votes": file}):
        rows = rows_of(file, **given)
        assert (rows.corpus.columns.inputs, len(rows.corpus.train.ids)) == (("text",), 150)
        assert (cast(rows), len(rows.voted.annotators)) == (RIGHT, 3)
    assert cast(rows_of(save(DATA[::-1], "data.csv"), votes=file)) == RIGHT


def batch(response):
    return [
        {"custom_id": f"request-{vote.id}"} | response(vote.annotator, vote.label)
        for vote in LONG.itertuples()
    ]


def openai(model, text):
    body = {"model": model, "choices": [{"index": 0, "message": {"content": text}}]}
    return {"id": f"batch_req_{RANDOM.random()}", "response": {"body": body}, "error": None}


def anthropic(model, text):
    content = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": f"**{text}**."}]
    return {"result": {"type": "succeeded", "message": {"model": model, "content": content}}}


def gemini(model, text):
    parts = [{"text": json.dumps({"reasoning": "It says so.", "topic": text.upper()})}]
    return {"response": {"candidates": [{"content": {"parts": parts}}], "modelVersion": model}}


VOTES = {
    "long": lambda: LONG,
    "other names": lambda: LONG.set_axis(["item_id", "model", "answer"], axis=1),
    "no annotator": lambda: LONG.drop(columns="annotator"),
    "wide": lambda: WIDE.reset_index(names="id")[::-1],
    "wide, with ids of any name": lambda: WIDE.reset_index(names="sample")[::-1],
    "json by annotator": lambda: {name: WIDE[name].dropna().to_dict() for name in PEOPLE[::-1]},
    "wide, in the data's order": lambda: WIDE,
    "wide, with words for silence": lambda: WIDE.fillna("ABSTAIN").assign(split="train"),
    "wide, with -1": lambda: WIDE.fillna("-1"),
    "lists in a cell": lambda: pd.DataFrame({"id": WIDE.index, "labels": WIDE.to_numpy().tolist()}),
    "joined in a cell": lambda: LONG.groupby("id", as_index=False).label.agg("|".join),
    "json by row": lambda: dict(enumerate(SAID)),
    "json of lists by row": lambda: {n: [*said.values()] for n, said in enumerate(SAID)},
    "openai": lambda: [*batch(openai), {"custom_id": "request-0", "error": {"message": "late"}}],
    "anthropic": lambda: batch(anthropic),
    "gemini": lambda: batch(gemini),
}


@pytest.mark.parametrize("layout", VOTES)
@pytest.mark.parametrize("columns", [["text", "label"], ["text"]])
def test_votes_in_any_layout(layout, columns):
    rows = rows_of(save(DATA[columns], "data.csv"), votes=save(VOTES[layout]()))
    found = [(text, label.lower().strip("*.")) for text, label in cast(rows)]
    assert (found, len(rows.voted.annotators), len(rows.classes)) == (RIGHT, 3, 3)
    assert rows.voted.votes.confidence is None


@pytest.mark.parametrize(
    "matrix",
    [
        pd.DataFrame(CODES.to_numpy()),
        CODES.to_numpy(),
        CODES.where(CODES >= 0),
        {
            n: {"label": 0, "weak_labels": row, "data": {"text": DATA.text[n]}}
            for n, row in enumerate(CODES.to_numpy().tolist())
        },
    ],
    ids=["snorkel", "npy", "cleanlab", "wrench"],
)
def test_a_matrix_of_codes_counts_the_classes(matrix):
    file, classes = save(matrix), save("\n".join(CLASSES), "classes.txt")
    data = save(DATA[["text"]], "data.csv")
    assert cast(rows_of(data, votes=file, classes=classes)) == RIGHT
    assert rows_of(data, votes=file).classes == ("0", "1", "2")
    with pytest.raises(InputError, match="`classes`"):
        rows_of(save(DATA, "data.csv"), votes=file)


def test_minus_one_abstains_beside_0_and_1_unless_it_is_a_class():
    data, votes = save(DATA[["text"]], "data.csv"), save(CODES.clip(upper=1))
    assert rows_of(data, votes=votes).classes == ("0", "1")
    scale = rows_of(data, votes=votes, classes=save("-1\n0\n1", "classes.txt"))
    assert len(scale.voted.votes) == 450
    assert rows_of(data, votes=save(CODES.clip(0, 1) * 2 - 1)).classes == ("-1", "1")


@pytest.mark.parametrize(
    "word", ["N/A", "None", "skip", "?", "I'm sorry, I cannot help with that."]
)
def test_an_abstention_is_no_class(word):
    for columns in (["text"], ["text", "label"]):
        rows = rows_of(save(DATA[columns], "data.csv"), votes=save(WIDE.fillna(word)))
        assert cast(rows) == RIGHT
        assert any("30 answers" in note for note in rows.notes)


def test_votes_keep_their_confidence():
    sure = np.where(LONG.annotator == "ann", np.nan, LONG.id % 50 + 50)
    wide = WIDE.assign(**{f"{name}_confidence": WIDE.index % 50 / 100 + 0.5 for name in PEOPLE[1:]})
    for table in (LONG.assign(confidence=sure), wide):
        votes = rows_of(save(DATA, "data.csv"), votes=save(table)).voted.votes
        np.testing.assert_allclose(votes.confidence, sure / 100)


def test_votes_join_by_the_column_that_the_data_has_too():
    data = DATA.assign(tweet=DATA.index.map("t{}x".format))[::-1]
    votes = LONG.assign(id=LONG.id.map("t{}x".format))
    for table in (votes, votes.rename(columns={"id": "tweet"})):
        assert cast(rows_of(save(data, "data.csv"), votes=save(table))) == RIGHT


@pytest.mark.parametrize(
    ("data", "votes", "cause"),
    [
        (DATA.assign(id=DATA.index // 2), LONG[LONG.id < 75], "repeated"),
        (DATA, WIDE[1:], "149 rows"),
        (DATA, LONG.assign(id=LONG.id + 1), "'150' is not"),
        (DATA.sample(frac=1, random_state=0), LONG, "chance"),
        (DATA, WITH_TEXT.assign(text=WITH_TEXT.text + " more"), "other data"),
        (DATA.rename(columns={"label": "topic"}), LONG, "'topic' holds the classes"),
    ],
)
def test_a_join_that_cannot_be_right_is_refused(data, votes, cause):
    with pytest.raises(InputError, match=cause):
        rows_of(save(data, "data.csv"), votes=save(votes))


def test_visits_of_one_patient_are_no_annotations():
    visits = LONG.rename(columns={"annotator": "rater"}).assign(pulse=RANDOM.random(len(LONG)))
    rows = rows_of(save(visits))
    assert (len(rows), rows.voted) == (len(LONG), None)


@pytest.mark.filterwarnings("ignore::surefoot.errors.SurefootWarning")
def test_a_run_on_an_export_predicts_plain_texts_and_the_export():
    file = save(label_studio())
    run = train(file, model="linear", encoder=None)
    assert len(run.noise["votes"]["annotators"]) == 3
    for samples in (file, DATA.text.tolist()):
        assert (surefoot.load(run).decide(samples).prediction == DATA.label).mean() > 0.9


def test_with_classes_any_other_answer_is_no_label():
    classes = pd.DataFrame({"name": [*CLASSES[::-1], "other"], "description": ["a", "b", "", "d"]})
    labels = DATA.label.str.title().add(".").mask(DATA.index < 7, "It could be anything")
    given = {"classes": save(classes, "classes.csv"), "votes": save(WIDE.fillna("perhaps"))}
    rows = rows_of(save(DATA.assign(label=labels), "data.csv"), **given)
    corpus = rows.corpus
    assert (rows.classes, corpus.descriptions) == ((*classes.name,), (*classes.description,))
    assert corpus.train.labels.tolist() == DATA.label[7:].tolist()
    assert cast(rows) == RIGHT
    assert any("7 rows" in note for note in corpus.notes)
    for content in ("a\na\nb", "a"):
        with pytest.raises(InputError, match="each once"):
            rows_of("data.csv", classes=save(content, "classes.txt"))


def test_the_labellers_confidence_and_reasons_are_no_inputs():
    data = DATA.assign(confidence=DATA.index % 10 / 10, reasoning="as it says " + DATA.text)
    corpus = rows_of(save(data, "data.csv")).corpus
    assert (corpus.columns.inputs, corpus.columns.confidence) == (("text",), "confidence")
    assert corpus.train.take(np.array([3, 4])).confidence.tolist() == [0.3, 0.4]
    table = pd.DataFrame({"x": RANDOM.random(150), "sure": "80%", "label": DATA.label})
    corpus = rows_of(table, confidence_column="sure", unlabelled=table[["x"]]).corpus
    assert corpus.columns.inputs == ("x",)
    np.testing.assert_equal(corpus.whole.confidence, [0.8] * 150 + [np.nan] * 150)
    with pytest.raises(InputError, match="'high' in column 'sure' is no confidence"):
        rows_of(table.assign(sure="high"), confidence_column="sure")


def request(name, content, **more):
    choices = [{"message": {"content": own}} for own in content]
    return {"custom_id": name, "response": {"body": {"model": "m", "choices": choices, **more}}}


def labels_by_text(votes, data=DATA[["text"]]):
    return cast(rows_of(save(data, "data.csv"), votes=votes))


EVERY_VOTE = sorted(zip(WITH_TEXT.text, WITH_TEXT.label, strict=True))


def test_a_frame_of_votes_joins_a_file_by_its_index():
    assert labels_by_text(WIDE.sample(frac=1, random_state=0)) == EVERY_VOTE


def test_a_saved_index_in_another_order_is_not_passed_over():
    WIDE.to_csv("votes.csv")
    assert labels_by_text("votes.csv") == EVERY_VOTE
    WIDE.sample(frac=1, random_state=0).to_csv("votes.csv")
    with pytest.raises(InputError, match="name it 'id'"):
        labels_by_text("votes.csv")


def test_an_empty_row_of_a_matrix_is_a_sample_without_votes():
    found = labels_by_text(save(WIDE.mask(pd.Series(WIDE.index == 7), axis=0)))
    assert found == [vote for vote in EVERY_VOTE if vote[0] != DATA.text[7]]


def test_counts_by_class_are_so_many_votes():
    counts = pd.crosstab(LONG.id, LONG.label).reset_index()
    assert labels_by_text(save(counts), DATA) == EVERY_VOTE
    pairs = pd.crosstab(*LONG[LONG.annotator != "cy"][["id", "label"]].T.values)
    assert len(labels_by_text(save(pairs.reset_index(names="id")))) == 300


@pytest.mark.parametrize("first", [0, 1])
def test_each_choice_of_a_request_is_a_vote_and_requests_count_from_0_or_1(first):
    requests = [request(f"request-{n + first}", own.values()) for n, own in enumerate(SAID)]
    assert labels_by_text(save(requests)) == EVERY_VOTE


def test_requests_that_may_count_from_0_or_1_are_refused():
    requests = [request(f"request-{n + 1}", own.values()) for n, own in enumerate(SAID[:99])]
    with pytest.raises(InputError, match="first row or its second"):
        labels_by_text(save(requests))


def test_ids_that_are_off_by_one_are_refused():
    shuffled = DATA.sample(frac=1, random_state=0).assign(id=range(1, 151))
    votes = shuffled[["id", "label"]].assign(id=range(150), annotator="ann")[1:]
    with pytest.raises(InputError, match="no more than chance"):
        labels_by_text(save(votes), shuffled)


def test_the_answer_of_a_tool_call_stands_and_not_the_words_before_it():
    def result(label):
        words = {"type": "text", "text": "I will classify this."}
        return {"message": {"content": [words, {"type": "tool_use", "input": {"label": label}}]}}

    votes = [{"custom_id": f"row_{n}", "result": result(own)} for n, own in enumerate(DATA.label)]
    assert labels_by_text(save(votes)) == sorted(zip(DATA.text, DATA.label, strict=True))


def test_radio_buttons_and_a_column_of_choices_are_data_and_votes():
    buttons = {f"Answer.{name}.on": WITH_TEXT.label == name for name in CLASSES}
    tasks = {"HITId": LONG.id, "WorkerId": LONG.annotator, "Input.text": WITH_TEXT.text}
    for export in (pd.DataFrame(tasks | buttons), WITH_TEXT.rename(columns={"label": "choice"})):
        assert cast(rows_of(save(export))) == EVERY_VOTE


@pytest.mark.parametrize(
    "form", ["[{}]", "({})", "{})", "- {}", "<label>{}</label>", "<think>a</think>{}", "{}\n\nAs…"]
)
def test_a_language_models_wrapping_makes_no_class(form):
    written = DATA.label.where(DATA.index % 4 > 0, DATA.label.map(form.format))
    written[:2] = "I'm sorry, but I can't help with that."
    rows = rows_of(save(DATA.assign(label=written)))
    assert list(rows.classes) == CLASSES and len(rows) == 148


def test_sources_that_nearly_always_name_class_1_are_no_counts():
    votes = pd.DataFrame(dict.fromkeys(PEOPLE, 1 * (DATA.index >= 9)))
    assert {label for _, label in labels_by_text(save(votes))} == {"0", "1"}
