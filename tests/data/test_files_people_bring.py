"""Labels, columns and exports as they come, against what the clean file gives."""

import json
import unicodedata
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import options, train
from own_data import customers, questions, write_csv

import surefoot
from surefoot import InputError
from surefoot.data.cautions import cautions
from surefoot.data.check_files import read_label_file
from surefoot.data.readers.new_samples import Reader, read_unlabelled
from surefoot.data.readers.sources import read_corpus
from surefoot.data.row_ids import row_fingerprints
from surefoot.data.rows import make_rows
from surefoot.files.tables import read_table

pytestmark = pytest.mark.usefixtures("no_report")


def read(data, **given):
    return read_corpus(
        write_csv("t.csv", data) if isinstance(data, list) else data, options(**given)
    )


def labelled(names, count=60):
    return [{"x": row % 7, "label": names[row % len(names)]} for row in range(count)]


def json_lines(rows, name="t.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def for_prediction(corpus, source):
    return next(Reader(corpus.kind, corpus.columns, list(corpus.classes)).blocks(source))


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["0", "1", "0.0", "1.0"], ("0", "1")),
        (["not  ok", "not ok", "not\u00a0ok", "ok", "ok\u200b", "not ok"], ("not ok", "ok")),
        (["True", "False", "True", "TRUE"], ("False", "True")),
        (["0.0", "1.0"], ("0.0", "1.0")),
        (["1.1", "1.10", "01", "1"], ("01", "1", "1.1", "1.10")),
        (["EU", "AS", "NA"], ("AS", "EU", "NA")),
        (["none", "mild", "severe"], ("mild", "none", "severe")),
        (["NA", "spouse"], ("NA", "spouse")),
        (["+", "-", "o"], ("+", "-", "o")),
        (["-1", "0", "1"], ("-1", "0", "1")),
        (["+1", "1", "1.000", "-0.0", "0", "-1"], ("-1", "0", "1")),
        (["don't", "don’t", "don't", "a-b", "a–b", "a-b"], ("a-b", "don't")),
        (
            ["bug", "bug", "Bug", "bug.", "**bug**", '"bug"', "`Bug`.", "Label: bug", "x"],
            ("bug", "x"),
        ),
        (
            ["not_ok", "not_ok", "Not ok", "C", "C++", "*", "***"],
            ("*", "***", "C", "C++", "not_ok"),
        ),
        (["Na", "K", "Ca"], ("Ca", "K", "Na")),
        (["null", "alternative"], ("alternative", "null")),
        (["!", "?", ".", "O"], ("!", ".", "?", "O")),
    ],
)
def test_classes(names, classes):
    corpus = read(labelled(names))
    assert (corpus.classes, len(corpus.train.ids)) == (classes, 60)


@pytest.mark.parametrize(
    ("names", "alike"),
    [
        (["not ok", "notok", "ok"], "'not ok', 'notok'"),
        (["1", "True", "0"], "'1', 'True'"),
        (["a", "A", "1-2", "12", "-2", "2"], None),
    ],
)
def test_classes_that_may_be_one_stay_apart_and_are_named(names, alike):
    corpus = read(labelled(names))
    assert sorted(corpus.classes) == sorted(names)
    notes = [note for note in cautions(make_rows(corpus, options())) if "differ only" in note]
    assert [note.partition(" differ")[0] for note in notes] == [f"The classes {alike}"] * bool(
        alike
    )


def test_unicode_forms_are_one_class_in_memory_too():
    forms = [unicodedata.normalize(form, "café") for form in ("NFC", "NFD")]
    assert read(pd.DataFrame(labelled([*forms, "tea"]))).classes == ("café", "tea")


@pytest.mark.parametrize("word", ["", "NaN", "NA", "null", "None", "?", "#N/A", "[]"])
def test_a_missing_label_is_no_class(word):
    corpus = read(labelled(["yes", "no", word]))
    assert corpus.classes == ("no", "yes")
    assert corpus.train.ids[:3].tolist() == ["0", "1", "3"]
    assert corpus.unlabelled.ids[:2].tolist() == ["2", "5"]
    assert corpus.unlabelled.numbers["x"][:2].tolist() == [2, 5]
    assert "20 rows with no label" in corpus.notes[0]


def test_the_user_can_say_which_labels_are_missing():
    rows = labelled(["born", "wed", "NA", "-1"])
    assert read(rows).classes == ("born", "wed")
    assert read(rows, missing_label="-1").classes == ("NA", "born", "wed")


@pytest.mark.filterwarnings("ignore::surefoot.errors.SurefootWarning")
def test_a_run_trains_without_the_unlabelled_rows_and_predict_does_not_count_them(cli):
    rows = [row | ({"label": "NA"} if n % 4 == 0 else {}) for n, row in enumerate(customers(200))]
    with pytest.warns(surefoot.SurefootWarning, match="50 rows with no label"):
        data = train(write_csv("t.csv", rows), "run", epochs=1).to_dict()["data"]
    assert data["train"] + data["validation"] == 150
    assert cli("predict", "run", "t.csv").status == 0
    assert pd.read_csv("predictions.csv", keep_default_na=False).label.eq("").sum() == 50


def hub_parquet(path, codes):
    about = {"info": {"features": {"label": {"names": ["pos", "neg"], "_type": "ClassLabel"}}}}
    table = pa.table({"text": [row["text"] for row in questions(len(codes))], "label": codes})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(about)}), path)


def test_text_from_the_hub_has_shards_names_and_a_test_split_without_labels():
    hub_parquet("set/data/train-00000-of-00002.parquet", [0, 1, 1] * 10)
    hub_parquet("set/data/train-00001-of-00002.parquet", [1, 0] * 10)
    hub_parquet("set/data/validation-00000-of-00001.parquet", [1, 0])
    hub_parquet("set/data/test-00000-of-00001.parquet", [-1] * 5)
    corpus = read("set")
    assert (corpus.classes, len(corpus.train.ids), corpus.test) == (("pos", "neg"), 50, None)
    assert corpus.val.labels.tolist() == ["neg", "pos"]
    file = "set/data/validation-00000-of-00001.parquet"
    assert for_prediction(corpus, file).labels.tolist() == ["neg", "pos"]
    trained_on_codes = Reader(corpus.kind, corpus.columns, ["0", "1"])
    assert next(trained_on_codes.blocks(file)).labels.tolist() == ["1", "0"]


def test_test_labels_that_are_withheld_or_spelled_otherwise():
    corpus = read(labelled([0, 1]), test=write_csv("u.csv", labelled([-1])))
    assert corpus.test is None and "test data has no labels ('-1')" in corpus.notes[0]
    corpus = read(labelled([0, 1]), test=write_csv("u.csv", labelled([1.0, 0.0, -1], 3)))
    assert corpus.test.labels.tolist() == ["1", "0"]


@pytest.mark.parametrize("first", ["a fine meal\tup", "up\ta fine meal", "0\tfine\t3"])
def test_a_missing_header_is_named(first):
    Path("t.tsv").write_text("\n".join([first, first.replace("fine", "good")] * 3))
    with pytest.raises(InputError, match="has no header"):
        read("t.tsv")


def test_a_column_may_be_named_after_a_class():
    rows = [{"x": row["x"], "spam": row["label"]} for row in labelled(["spam", "ham"])]
    assert read(rows, label_column="spam").classes == ("ham", "spam")


def test_fasttext_lines():
    lines = [f"__label__{row['label']} {row['text']}\n" for row in questions()]
    Path("t.txt").write_text("".join(lines))
    assert (
        read("t.txt").fingerprint
        == read([dict(reversed(r.items())) for r in questions()]).fingerprint
    )
    Path("t.txt").write_text("".join(lines) + "__label__a __label__b both\n")
    with pytest.raises(InputError, match="several labels: a, b"):
        read("t.txt")


def prices(cell):
    return [{"price": cell(n, 1000 + n * 3), "label": n % 2} for n in range(80)]


@pytest.mark.parametrize("word", ["-", "—", "?", ".", "#DIV/0!", "unknown", "k.A."])
@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_numbers_with_gaps_stay_numbers(word, form):
    rows = form(prices(lambda n, price: word if n % 8 == 0 else price))
    corpus = read(rows)
    assert corpus.fingerprint == read(prices(lambda n, p: "" if n % 8 == 0 else p)).fingerprint
    again = for_prediction(corpus, write_csv("u.csv", [{"price": word}, {"price": 5}]))
    np.testing.assert_equal(again.raw.numbers["price"], [np.nan, 5])


@pytest.mark.parametrize("form", ["${:,}.00", "{} €", "{}kg", "EUR {}"])
def test_amounts_in_one_unit_are_numbers(form):
    corpus = read(prices(lambda _, price: form.format(price)))
    assert corpus.train.numbers["price"][:2].tolist() == [1000, 1003]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("<0.5", 0.5), ("≥ 90", 90), ("2000+", 2000), ("(1,200.50)", -1200.5), ("12.50-", -12.5)],
)
def test_bounds_and_debits_among_numbers_keep_their_place(cell, value):
    corpus = read(prices(lambda n, price: cell if n % 8 == 0 else price))
    assert corpus.train.numbers["price"][:2].tolist() == [value, 1003]
    assert f"{cell!r} is read as" in corpus.notes[0]
    new = for_prediction(corpus, write_csv("u.csv", [{"price": cell}]))
    assert new.raw.numbers["price"].tolist() == [value]


def test_a_debit_with_a_unit():
    corpus = read(prices(lambda n, price: f"${price}" if n % 8 else f"(${price})"))
    assert corpus.train.numbers["price"][:2].tolist() == [-1000, 1003]


def test_grades_stay_categories():
    corpus = read(prices(lambda n, _: f"{n % 15}{'+' * (n % 2)}") * 2)
    assert not corpus.columns.numbers


def test_codes_and_versions_stay_categories():
    for cell in (
        lambda n, _: f"V{n // 2}" if n < 30 else n // 2,
        lambda n, _: f"1.{n % 9}.10",
        lambda n, _: f"({n % 12})",
    ):
        assert not read(prices(cell)).columns.numbers


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d"]
)
def test_dates_are_days_in_order(form):
    days = [date(2023, 12, 1) + timedelta(3 * (n // 2)) for n in range(80)]
    corpus = read(prices(lambda n, _: days[n].strftime(form) if n else ""), time_column="none")
    right = [np.nan, *((day - date(1970, 1, 1)).days for day in days[1:])]
    np.testing.assert_equal(corpus.train.numbers["price"], right)
    assert not corpus.notes
    new = for_prediction(corpus, write_csv("u.csv", [{"price": date(1970, 2, 1).strftime(form)}]))
    assert new.raw.numbers["price"].tolist() == [31]
    with pytest.raises(InputError, match="'soon' in column 'price' is not a date"):
        for_prediction(corpus, write_csv("u.csv", [{"price": "soon"}]))


def test_times_count_and_a_doubtful_order_of_day_and_month_is_named():
    cells = ["1970-01-02T06:00:00Z", "1970-01-02 14:00+02:00", "1/2/1970 6:00 PM", "1/2/1970"]
    corpus = read(prices(lambda n, _: cells[n % 4]), time_column="none")
    assert corpus.train.numbers["price"][:4].tolist() == [1.25, 1.5, 1.75, 1]
    assert "read with the month first" in corpus.notes[0]


@pytest.mark.filterwarnings("ignore::surefoot.errors.SurefootWarning")
def test_a_model_learns_from_a_date_what_holds_on_days_that_it_never_saw():
    def rows(odd):
        days = [date(2020, 1, 1) + timedelta(2 * n + odd) for n in range(400)]
        return [{"day": day, "label": "new" if day.year > 2020 else "old"} for day in days]

    given = {"test": write_csv("u.csv", rows(1)), "model": "linear", "time_column": "none"}
    run = train(write_csv("t.csv", rows(0)), **given)
    assert run.test.accuracy > 0.9


def test_a_model_that_took_dates_as_categories_still_gets_them_so():
    stored = Reader("table", surefoot.data.corpus.Columns("label", categories=("day",)), ["a"])
    raw = next(stored.blocks(write_csv("u.csv", [{"day": "2024-01-31"}]))).raw
    assert (raw.cells["day"].tolist(), raw.numbers) == (["2024-01-31"], {})


def task(number, row):
    result = [{"value": {"choices": [row["label"]]}, "from_name": "topic", "type": "choices"}]
    annotations = [{"result": [], "was_cancelled": True}, {"result": result, "lead_time": 2.5}]
    return {"id": number, "annotations": annotations, "data": {"text": row["text"]}, "project": 1}


EXPORTS = {
    "doccano": lambda n, r: {"id": n, "text": r["text"], "label": [r["label"]], "Comments": []},
    "doccano, with comments": lambda n, r: r | {"id": n, "Comments": ["a doubt"] * (n % 9 == 0)},
    "label studio": task,
    "label studio, flat": lambda n, r: r | {"annotator": n % 3, "lead_time": n / 7, "Comments": ""},
    "prodigy": lambda n, r: {
        "text": r["text"],
        "_input_hash": n * 7919,
        "_view_id": "choice",
        "answer": "accept",
        "options": [{"id": "bank"}],
        "accept": [r["label"]],
        "meta": {"score": n / 99},
        "label": "Which topic?",
        "flagged": n == 4 or None,
    },
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_exports_give_what_the_plain_table_gives(tool):
    rows = [EXPORTS[tool](*numbered) for numbered in enumerate(questions())]
    Path("t.json").write_text(json.dumps(rows, indent=1))
    for file in ("t.json", json_lines(rows)):
        corpus = read(file)
        assert corpus.fingerprint == read(questions()).fingerprint
        assert for_prediction(corpus, file).labels.tolist() == corpus.train.labels.tolist()


def test_label_studios_questions_go_by_their_names():
    tasks = [task(*numbered) for numbered in enumerate(questions())]
    assert read(json_lines(tasks), label_column="topic").classes == read(questions()).classes
    for number, one in enumerate(tasks):
        path = ["urgent", "today" if number % 3 else "now"]
        one["annotations"][1]["result"].append({"from_name": "when", "value": {"taxonomy": [path]}})
    with pytest.raises(InputError, match="`label_column`: id, text, topic, when"):
        read(json_lines(tasks))
    corpus = read("t.jsonl", label_column="when")
    assert (corpus.classes, corpus.columns.inputs) == (("urgent/now", "urgent/today"), ("text",))
    assert for_prediction(corpus, "t.jsonl").labels[:2].tolist() == list(corpus.classes)


def test_lists_of_one_number_beside_empty_lists():
    rows = [row | {"label": [n % 3] if n % 3 < 2 else []} for n, row in enumerate(questions(60))]
    corpus = read(json_lines(rows))
    assert (corpus.classes, corpus.kind, len(corpus.train.ids)) == (("0", "1"), "text", 40)


def test_json_as_pandas_writes_it_by_default():
    pd.DataFrame(customers()).to_json("t.json")
    assert read("t.json").fingerprint == read(customers()).fingerprint


def test_addresses_of_images_are_not_silently_learnt_as_words():
    rows = [{"image": f"https://example.org/{n}.jpg", "label": n % 2} for n in range(40)]
    assert "'image' has addresses of images" in read(rows).notes[0]


def test_several_labels_a_row_are_refused():
    with pytest.raises(InputError, match="line 2 has several labels: a, b"):
        read(json_lines([{"x": 1, "label": "a"}, {"x": 2, "label": {"choices": ["a", "b"]}}]))
    rows = [row | {"label": [row["label"]]} for row in questions()]
    with pytest.raises(InputError, match="line 1 has several labels: bug, urgent"):
        read(json_lines([rows[0] | {"label": ["bug", "urgent"]}, *rows]))
    with pytest.raises(InputError, match="several labels a row"):
        read(json_lines([row | {"label": [0, 1]} for row in rows]))
    assert "several labels" in read(labelled(["bug", "urgent", "bug#urgent"])).notes[0]


def test_a_rejected_label_is_not_true():
    answers = ["accept", "reject", "accept", "ignore"]
    rows = [row | {"answer": answers[n % 4]} for n, row in enumerate(questions(40))]
    with pytest.warns(surefoot.SurefootWarning, match="ignores the label of 20 rows"):
        corpus = read(json_lines(rows))
    assert (corpus.columns.inputs, corpus.train.ids[:3].tolist()) == (("text",), ["0", "2", "4"])
    one_question = read(json_lines([row | {"label": "SPAM"} for row in rows]))
    assert one_question.train.labels[:4].tolist() == ["SPAM", "not SPAM", "SPAM", "SPAM"]


def test_a_lead_time_is_a_feature_where_no_labelling_tool_wrote_it(cli):
    write_csv("t.csv", [row | {"lead_time": n % 30} for n, row in enumerate(customers())])
    flags = ("--ignore-column", "Age", "--ignore-column", "plan")
    columns = json.loads(cli("train", "t.csv", "--plan", "--json", *flags).out)["data"]["columns"]
    assert (columns["numbers"], columns["categories"]) == (["spend", "lead_time"], [])


def test_columns_that_only_resemble_an_export_are_features():
    rows = [{"lead_time": n % 9, "answer": ["accept", "reject"][n % 2]} for n in range(40)]
    assert read(rows, label_column="answer").columns.inputs == ("lead_time",)
    rows = [
        {"annotations": "[sic]", "data_size": r["x"], "label": r["label"]} for r in labelled("ab")
    ]
    assert read(rows).columns.inputs == ("data_size", "annotations")


def test_the_description_names_classes_and_columns():
    rows = [row | {"day": "2024-01-31", "note": 1} for row in labelled(["yes", "no", ""])]
    assert read(rows, ignore_column="note").description() == [
        "Read t as a table: 40 training, 20 unlabelled samples.",
        "2 classes in the column 'label': no (20), yes (20).",
        "Columns of numbers: x.",
        "Columns of dates: day.",
        "Columns not used: note.",
    ]


@pytest.mark.parametrize(
    "option", [{"encoding": "cp1251"}, {"ignore_column": "a"}, {"image_root": "."}]
)
def test_an_option_for_tables_is_refused_elsewhere(option):
    with pytest.raises(InputError, match="no effect"):
        read((np.eye(4), [0, 1, 0, 1]), **option)


def test_more_unlabelled_rows_are_read_like_the_training_data():
    corpus = read(prices(lambda _, price: f"{price}kg"))
    part = read_unlabelled(write_csv("u.csv", [{"price": "7kg"}]), options(), corpus)
    assert (part.numbers["price"].tolist(), part.labels.tolist()) == ([7], [""])


@pytest.mark.parametrize("edit", ["insert", "remove", "sort"])
@pytest.mark.parametrize("has_fingerprints", [False, True])
def test_a_row_numbered_label_file_is_refused_once_rows_have_moved(edit, has_fingerprints):
    rows = customers(300)
    marks = row_fingerprints(read(rows)) if has_fingerprints else {}
    labels = [row["label"] for row in rows]
    labels[::9] = ["go"] * len(labels[::9])
    pd.DataFrame(
        {"id": range(299), "label": labels[:299]} | {n: m[:299] for n, m in marks.items()}
    ).to_csv("labels.csv", index=False)
    rows[7]["age"] = 33.5
    assert len(read_label_file(read_table(Path("labels.csv")), read([*rows, rows[0]]))) == 301
    moved = {"insert": [*rows[:90], rows[0], *rows[90:]], "remove": rows[1:], "sort": rows[::-1]}
    if edit == "sort" and not has_fingerprints:
        return  # nothing in such a file tells a new order from many corrections
    with pytest.raises(InputError, match="rows have been inserted, removed or sorted"):
        read_label_file(read_table(Path("labels.csv")), read(moved[edit]))


@pytest.mark.parametrize("flags", ["--label-file s.csv", "--recipe curriculum --score s.csv"])
def test_scores_never_land_on_other_samples_once_a_row_is_inserted(cli, flags):
    rows = sorted(questions(), key=lambda row: row["label"])
    assert cli("score", write_csv("t.csv", rows), "--out", "s.csv", "--epochs", 1).status == 0
    plan = ("train", "t.csv", "--plan", "--batch-size", 8, *flags.split())
    assert "3 classes in the column 'label': bank (30)" in cli(*plan).out
    write_csv("t.csv", [{"text": "a new card", "label": "bank"}, *rows])
    after = cli(*plan).err
    assert "changes no label" in after or "no difficulty for 1 training samples (ids 0)" in after


def test_a_table_that_lacks_a_shard_is_refused():
    Path("set").mkdir()
    pd.DataFrame(questions()).to_parquet(shard := "set/train-00000-of-00002.parquet")
    with pytest.raises(InputError, match="1 of the 2 shards"):
        read("set")
    assert len(read(shard).train.ids) == 90
