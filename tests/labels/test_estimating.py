"""`surefoot estimate`, on rows whose true classes are all known."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from insects import DATA, NAMES, TRUTH, answer, check
from sklearn.metrics import precision_score, recall_score

import surefoot
from surefoot import InputError, SurefootWarning

RANDOM = np.random.default_rng(0)
SITE = RANDOM.choice(["<b>north</b>", "south"], 6000)
TRUE = pd.Series(
    NAMES[np.where(SITE == "south", RANDOM.choice(3, 6000, p=[0.6, 0.2, 0.2]), np.arange(6000) % 3)]
).rename(lambda row: f"r{row}")
SAID = TRUE.mask((TRUE == "wasp") & (RANDOM.random(6000) < 0.5), "bee")
LABELS = pd.DataFrame({"id": TRUE.index, "label": SAID.values})


def holds(share, truth):
    return share["interval"][0] <= truth <= share["interval"][1]


def drawn(data, batches=(100, 200), **given):
    for count in batches:
        asked = {"checked": "checks.csv", "next": count, "aim": "estimate", "progress": False}
        answer(surefoot.review(data, **asked, **given), truth=TRUE)
    return "checks.csv"


def estimate(data, checked="checks.csv", **given):
    return surefoot.estimate(data, checked=checked, progress=False, **given)


def test_labels_alone_give_true_shares_and_the_labellers_figures():
    found = estimate(LABELS, drawn(LABELS))
    for name in NAMES:
        assert holds(found.class_shares[name], (name == TRUE).mean())
    assert not holds(found.class_shares["wasp"], (SAID == "wasp").mean())
    assert holds(found.label_accuracy, (SAID == TRUE).mean())
    [source] = found.sources
    for figure, score in (("precision", precision_score), ("recall", recall_score)):
        for name, truth in zip(NAMES, score(TRUE, SAID, average=None), strict=True):
            assert holds(source[figure][name], truth)
    assert found.worth > 600


def test_the_command_writes_groups_differences_a_page_and_the_labels(cli, open_page):
    LABELS.assign(site=SITE).to_csv("said.csv", index=False)
    drawn("said.csv", ignore_column=["site"])
    ended = cli("estimate", "said.csv", "--checked", "checks.csv", "--by", "site")
    assert ended.status == 0 and "random ones" in ended.out
    assert ended.out.partition("By site")[2].count("% to") == 8
    found = json.loads(Path("estimate/estimate.json").read_text())
    ants = (TRUE == "ant").groupby(SITE).mean()
    for site, group in found["groups"]["site"].items():
        assert holds(group["class_shares"]["ant"], ants[site])
    [difference] = found["differences"]["site"]
    gap = difference["class_shares"]["ant"]
    assert holds(gap, ants[difference["group"]] - ants[difference["less"]]) and not holds(gap, 0)
    labels = pd.read_csv("estimate/labels.csv", index_col="id")
    checked = pd.read_csv("checks.csv").id
    assert len(labels) == 6000 and (labels.label[checked] == TRUE[checked]).all()
    page = open_page("estimate/report.html")
    assert page.get_by_role("img", name="The classes' true shares").is_visible()
    assert page.get_by_text("<b>north</b>", exact=True).is_visible()


def test_votes_without_samples_rank_their_sources():
    rates = {"careless": 0.5, "careful": 0.05, "fair": 0.25}
    said = {
        name: TRUE.mask(RANDOM.random(6000) < rate, RANDOM.choice(NAMES, 6000))
        for name, rate in rates.items()
    }
    votes = pd.concat(said, names=["annotator", "id"]).rename("label")
    votes.reset_index().to_csv("votes.csv", index=False)
    ids = LABELS[["id"]]
    found = estimate(ids, drawn(ids, votes="votes.csv"), votes="votes.csv")
    assert [source["source"] for source in found.sources] == ["careful", "fair", "careless"]
    for source in found.sources:
        assert holds(source["accuracy"], (said[source["source"]] == TRUE).mean())


def test_probabilities_make_checks_worth_more_than_their_labels_do():
    logits = 2.5 * (TRUE.to_numpy(str)[:, None] == NAMES) + RANDOM.normal(size=(6000, 3)) * 1.2
    probs = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    table = LABELS[["id"]].assign(**{f"prob_{n}": probs[:, i] for i, n in enumerate(NAMES)})
    with_probs = estimate(table, drawn(table))
    labels = LABELS.assign(label=NAMES[probs.argmax(axis=1)])
    assert holds(with_probs.label_accuracy, (labels.label.values == TRUE.values).mean())
    assert with_probs.worth > estimate(labels).worth


def test_the_samples_make_checks_worth_more():
    checks = check(batches=(50, 50, 100), aim="estimate")
    with_samples = estimate(DATA, checks, model="linear")
    assert holds(with_samples.label_accuracy, (DATA.label == TRUTH.values).mean())
    assert with_samples.worth > 1.3 * estimate(DATA[["id", "label"]], checks).worth


@pytest.mark.parametrize("target", [0.9, 0.97])
def test_checking_the_marked_rows_finishes_the_labels_at_the_target(target):
    found = estimate(LABELS, drawn(LABELS), target_accuracy=target, out="out")
    labels = pd.read_csv("out/labels.csv", index_col="id")
    is_marked = labels.to_check == "yes"
    assert [*labels.index[is_marked]] == found.guarantee["ids"]
    assert (is_marked | (labels.label == TRUE)).mean() >= target
    assert 0 < is_marked.mean() < (0.35 if target == 0.9 else 0.8)
    answers = TRUE[is_marked].rename_axis("id").reset_index(name="label").assign(drawn="chosen")
    checks = pd.concat([pd.read_csv("checks.csv"), answers])
    assert not estimate(LABELS, checks, target_accuracy=target, out="done").guarantee["ids"]
    assert (pd.read_csv("done/labels.csv", index_col="id").label == TRUE).mean() >= target


def test_a_checker_who_errs_more_than_the_target_allows_cannot_finish_the_labels():
    checks = pd.read_csv(drawn(LABELS, [200]))
    again = checks[:100].assign(drawn="again", chance=np.nan)
    again.loc[::4, "label"] = again.label.map(dict(zip(NAMES, np.roll(NAMES, 1), strict=True)))
    with pytest.raises(InputError, match="checks' own answers are wrong"):
        estimate(LABELS, pd.concat([checks, again]), target_accuracy=0.97)


def test_corrections_that_lost_their_chance_are_refused_and_own_picks_are_not():
    checks = pd.read_csv(drawn(LABELS, [200]))
    with pytest.raises(InputError, match="Put the chances back"):
        estimate(LABELS, checks.assign(chance=checks.chance[checks.label == checks.given_label]))
    picks = TRUE[TRUE != SAID].drop(checks.id, errors="ignore")[:30].rename_axis("id")
    picks = picks.reset_index(name="label").assign(drawn="chosen")
    found = estimate(LABELS, pd.concat([checks[:100], picks, checks[100:]]))
    assert holds(found.label_accuracy, (SAID == TRUE).mean())


@pytest.mark.parametrize("edit", ["without chances", "without drawn"])
def test_checks_of_unknown_chance_are_told_what_they_can_show(edit):
    checks = pd.read_csv(drawn(LABELS, [100]))
    checks.drop(columns="chance" if "chances" in edit else ["chance", "drawn"]).to_csv(
        "checks.csv", index=False
    )
    with pytest.raises(InputError, match=r"0 were drawn with a known chance.*can mend labels"):
        estimate(LABELS)


def test_rows_added_after_the_checks_widen_the_intervals():
    drawn(LABELS[:3000])
    with pytest.warns(SurefootWarning, match="no check was drawn from"):
        found = estimate(LABELS.assign(label=[*SAID[:3000], *["ant"] * 3000]))
    assert holds(found.class_shares["ant"], (TRUE == "ant").mean())
    assert np.ptp(found.class_shares["ant"]["interval"]) > 0.45


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"target_accuracy": 90}, "between 0 and 1"),
        ({"model": "linear"}, "no effect on a table without samples"),
        ({"by": "town"}, "town"),
        ({"checked": "none.csv"}, "holds no checks"),
    ],
)
def test_what_cannot_take_effect_is_refused(given, message):
    drawn(LABELS, [50])
    with pytest.raises(InputError, match=message):
        estimate(LABELS, **given)


def test_a_group_in_another_letter_case_is_the_same_group():
    sites = np.where(np.arange(6000) % 50, SITE, np.strings.upper(SITE))
    found = estimate(LABELS.assign(site=sites), drawn(LABELS, [100]), by="site")
    assert found.groups["site"]["south"]["rows"] == (SITE == "south").sum()
