"""Which encoder reads texts by default, and what it makes of the classes' names."""

import pandas as pd
import pytest
from helpers import TINY_RUN, allowing, train
from own_data import FILLERS, TOPICS, questions, tiny_text_model
from transformers import BertTokenizer

import surefoot
from surefoot import SurefootWarning
from surefoot.features.pretrained import Pretrained
from surefoot.recipe.resolve import builtin

pytestmark = [allowing(*TINY_RUN, "The blend also reads"), pytest.mark.usefixtures("no_report")]
ROWS = pd.DataFrame(questions(300))


@pytest.fixture
def offer(monkeypatch, tmp_path):
    """Sets the default and its rival. The encoder "blind" knows none of the telling words."""
    names = {name: tiny_text_model(tmp_path / name) for name in ("seeing", "blind")}
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS]
    BertTokenizer(vocab={w: i for i, w in enumerate(words)}).save_pretrained(tmp_path / "blind")

    def offer(default, rival):
        for language in ("english", "other-languages"):
            monkeypatch.setitem(builtin()["circumstances"], language, {"encoder": names[default]})
        monkeypatch.setitem(builtin()["rivals"], names[default], [names.get(rival, rival)])
        return names

    return offer


@pytest.mark.parametrize("order", [("seeing", "blind"), ("blind", "seeing")])
def test_the_encoder_that_predicts_the_labels_wins_and_the_run_names_it(offer, order):
    names = offer(*order)
    assert train(ROWS).to_dict()["options"]["encoder"] == names["seeing"]
    assert train(ROWS).to_dict()["options"]["encoder"] == names["seeing"]
    assert (
        train(ROWS, "own", encoder=names["blind"]).to_dict()["options"]["encoder"] == names["blind"]
    )


@pytest.mark.parametrize(("seconds_a_row", "chosen"), [(1e-4, "seeing"), (0.1, "blind")])
def test_a_rival_is_tried_only_if_the_time_allows(offer, monkeypatch, seconds_a_row, chosen):
    names = offer("blind", "seeing")
    monkeypatch.setattr(Pretrained, "seconds_a_row", lambda *_: seconds_a_row)
    assert train(ROWS, minutes=5).to_dict()["options"]["encoder"] == names[chosen]


@pytest.mark.parametrize("minutes", [None, 5])
def test_a_rival_that_cannot_be_fetched_is_named(offer, monkeypatch, minutes):
    def offline(*_):
        raise OSError("There is no network.")

    monkeypatch.setattr("surefoot.features.hub.download", offline)
    offer("seeing", "hf:example/rival")
    with pytest.warns(SurefootWarning, match="goes without the encoder hf:example/rival"):
        train(ROWS, minutes=minutes)


def test_descriptions_give_a_first_guess_without_making_the_classes_equally_common(offer):
    offer("seeing", "blind")
    rows = ROWS[(ROWS.label != "food") | (ROWS.index < 45)].reset_index(drop=True)
    described = {"name": [*TOPICS], "description": [" ".join(own) for own in TOPICS.values()]}
    pd.DataFrame(described).to_csv("classes.csv", index=False)
    asked = {"classes": "classes.csv", "checked": "checks.csv"}
    first = surefoot.review(rows[["text"]], next=8, progress=False, **asked)
    first.assign(label=rows.label[first.id.astype(int)].values).to_csv("checks.csv", index=False)
    run = train(rows[["text"]], **asked)
    labels = pd.read_csv(run.out / "labels.csv", index_col="id").label
    assert (labels == rows.label[labels.index]).mean() > 0.7 and len(labels) == len(rows)
    assert (labels == "food").mean() < 0.28


def test_decisions_keep_the_index_of_their_samples():
    rows = ROWS.set_axis([f"row {number}" for number in range(300)])
    model = surefoot.load(train(rows, model="linear"))
    for samples in (rows[::-1], rows.text[::-1]):
        joined = rows.assign(said=model.decide(samples).prediction)
        assert (joined.said == joined.label).mean() > 0.9
