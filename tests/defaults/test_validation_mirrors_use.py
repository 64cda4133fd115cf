"""With default settings, a run's figures and promises hold for the rows that come later."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import allowing, train
from scipy.special import expit

import surefoot
from surefoot import dates

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    allowing(
        "Rows are",
        "Later rows",
        "Left out",
        "The column",
        "On validation the model",
        "Recalibration on the",
    ),
]


def visits(patients, seed, column="patient_id"):
    """Eight visits a patient. Ten measures tell patients apart, and one hints at the outcome."""
    random = np.random.default_rng(seed)
    outcome, own = random.integers(2, size=patients), random.normal(size=(patients, 11))
    own[:, 0] += outcome
    who = np.repeat(np.arange(patients), 8)
    table = pd.DataFrame(own[who] + random.normal(0, 0.2, (len(who), 11))).add_prefix("x")
    names = [f"P{seed}-{number:04}" for number in who]
    return table.round(3).assign(**{column: names}, label=np.array(["well", "ill"])[outcome[who]])


def days(first, last, seed):
    """Ten rows a day. The base rate moves every 20 days."""
    random = np.random.default_rng(seed)
    day = np.repeat(np.arange(first, last), 10)
    x = random.normal(size=len(day))
    leaning = np.random.default_rng(0).choice([-3.0, 3.0], 100)[day // 20]
    label = np.where(random.random(len(day)) < expit(x + leaning), "late", "timely")
    date = (pd.Timestamp("2022-01-01") + pd.to_timedelta(day, "D")).strftime("%Y-%m-%d")
    return pd.DataFrame({"date": date, "x": x.round(3), "label": label})


def tickets(count=1000, seed=0):
    random = np.random.default_rng(seed)
    churns = random.random(count) < 0.5
    x = random.normal(size=(count, 2)) + 0.8 * churns[:, None]
    return pd.DataFrame(x.round(3), columns=["a", "b"]).assign(
        label=np.where(churns, "leaves", "stays")
    )


def accuracy_on(run, rows):
    return (surefoot.load(run).decide(rows).prediction == rows.label.to_numpy()).mean()


def holds(interval, value):
    return interval[0] <= value <= interval[1]


def columns_of(data, **given):
    return surefoot.plan(data, **given)["data"]["columns"]


@pytest.mark.parametrize(
    "column", ["patient_id", "CustomerNo", "device", "ref", "customer_email", "Kunde"]
)
def test_a_repeated_person_groups_the_rows_and_is_no_input(column):
    found = columns_of(visits(150, 0, column))
    assert found["group"] == column
    assert column not in found["categories"]


def test_a_number_groups_the_rows_if_it_is_an_id_and_not_if_it_is_a_measure():
    rows = visits(150, 0, "Nummer")
    assert columns_of(rows.assign(Nummer=np.repeat(range(1000, 2050, 7), 8)))["group"] == "Nummer"
    level = np.random.default_rng(0).integers(40, size=1000)
    measured = tickets().assign(level=level, a=level + tickets().a, b=tickets().b - level)
    assert "group" not in columns_of(measured)


def test_of_two_columns_that_name_people_the_one_whose_rows_are_alike_groups_them():
    found = columns_of(visits(150, 0).assign(driver_id=np.arange(1200) % 37))
    assert found["group"] == "patient_id" and "driver_id" not in found["numbers"]
    homes = visits(150, 0).assign(household_id=np.arange(1200) // 24)
    assert columns_of(homes)["group"] == "household_id"


@pytest.mark.parametrize("name", ["product_id", "device", "Subject"])
def test_a_few_kinds_of_thing_stay_an_input(name):
    kinds = np.random.default_rng(0).choice([f"kind {n}" for n in range(25)], 1000)
    assert columns_of(tickets().assign(**{name: kinds}))["categories"] == [name]


def test_figures_and_promises_hold_for_new_patients():
    run, new = train(visits(150, 0)), visits(600, 1)
    assert holds(run.validation.intervals["accuracy"], accuracy_on(run, new))
    assert np.ptp(run.validation.intervals["accuracy"]) > 0.12
    with pytest.warns(surefoot.SurefootWarning):
        assert surefoot.load(run).decide(new, target_accuracy=0.95).abstain.all()
    assert train(visits(150, 0), "ungrouped", group_column="none").validation.accuracy > 0.9


def test_folds_follow_a_group_column_whose_values_changed():
    rows = visits(150, 0)
    train(rows.assign(patient_id=np.arange(len(rows)) % 150), "mixed")
    assert train(rows).validation.accuracy < 0.8


def test_an_audit_clusters_by_patient(cli):
    random = np.random.default_rng(3)
    risk = random.uniform(0.1, 0.9, 150)
    patients = pd.DataFrame({"prob": risk, "label": (random.random(150) < risk) * 1})
    patients.assign(patient_id=range(150)).loc[np.repeat(range(150), 8)].to_csv(
        "visits.csv", index=False
    )
    clustered, plain = (
        json.loads(cli("audit", "visits.csv", *flags, "--json").out)
        for flags in ((), ("--group-column", "none"))
    )
    assert plain["p_value"] < 0.01 < 0.05 < clustered["p_value"]
    widths = [np.ptp(own["intervals"]["accuracy"]) for own in (clustered, plain)]
    assert widths[0] / widths[1] == pytest.approx(8**0.5, rel=0.1)


def test_a_model_is_validated_on_later_rows_also_if_the_file_is_shuffled():
    rows = days(0, 400, 0).sample(frac=1, random_state=0, ignore_index=True)
    run = train(rows)
    assert run.to_dict()["data"]["columns"]["time"] == "date"
    assert run.validation.accuracy < accuracy_on(run, days(400, 2000, 1)) + 0.05
    assert np.ptp(run.validation.intervals["accuracy"]) > 0.15
    held = np.load("run/validation.npz")["ids"].astype(int)
    assert rows.date[held].min() > rows.date.sort_values().iloc[len(rows) // 3]
    assert train(rows, "timeless", time_column="none").validation.accuracy > 0.85


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("unixtime", lambda t: t.astype("datetime64[s]").astype(int)),
        ("event_timestamp", lambda t: t.astype("datetime64[us]").astype(int)),
        ("ORDERDATE", lambda t: t.dt.strftime("%Y%m%d")),
        ("period", lambda t: t.dt.strftime("%Y%m")),
        ("created_at", lambda t: t.dt.strftime("%a %b %d %H:%M:%S +0000 %Y")),
        ("date", lambda t: t.astype(str).where(t.index % 8 > 0, "")),
    ],
)
def test_the_clock_is_found_in_any_spelling_and_beside_a_later_date(name, written):
    times = pd.Series(pd.date_range("2022-01-01", periods=1000))
    rows = tickets().assign(contract_end=(times[::-1] + pd.Timedelta(days=900)).to_numpy())
    assert columns_of(rows.assign(**{name: written(times)}))["time"] == name


def test_a_date_that_decides_the_class_is_not_guessed_to_be_the_clock():
    rows = tickets().sort_values("label").assign(signed=pd.date_range("2022-01-01", periods=1000))
    with pytest.raises(surefoot.InputError, match="time_column=none"):
        surefoot.plan(rows)
    assert "signed" in columns_of(rows, time_column="none", keep_column="signed")["numbers"]


def test_too_few_checks_among_the_later_rows_still_give_a_report(cli):
    rows = days(0, 100, 0)
    checks = rows.sample(50, random_state=0).assign(drawn="random")
    checks[["label", "drawn"]].rename_axis("id").to_csv("checks.csv")
    run = train(rows, model="linear", checked="checks.csv", time_column="date")
    assert run.noise["checked"]["accuracy"] is None
    assert cli("report", "run").status == 0


@pytest.mark.parametrize("name", ["date_of_birth", "DOB", "d"])
def test_a_birth_date_is_no_clock(name):
    born = pd.Timestamp("1940-01-01") + pd.to_timedelta(np.arange(1000) * 7919 % 22000, "D")
    assert "time" not in columns_of(tickets().assign(**{name: born.strftime("%Y-%m-%d")}))


@pytest.mark.parametrize(
    "leak",
    [
        lambda leaves: np.where(leaves & (np.arange(1000) % 10 > 0), "too dear", ""),
        lambda leaves: np.where(leaves, np.arange(1000) % 90 + 1.5, np.nan),
        lambda leaves: np.where(leaves, "closed", "open"),
        lambda leaves: leaves * 1,
        lambda leaves: np.where(leaves, np.resize(["price", "moved"], 1000), "not applicable"),
        lambda leaves: np.where(leaves, np.arange(1000) % 90 + 1, -1),
        lambda leaves: np.where(leaves ^ (np.arange(1000) % 30 == 0), "too dear", ""),
        lambda leaves: np.char.add(
            np.where(leaves, "leaves_", "stays_"), np.resize([*"abcdefgh"], 1000)
        ),
    ],
)
def test_a_column_that_gives_the_answer_away_is_left_out_unless_it_is_kept(leak):
    rows = tickets()
    rows["closed_reason"] = leak((rows.label == "leaves").to_numpy())
    run = train(rows, model="linear")
    assert run.to_dict()["data"]["columns"]["leaks"] == ["closed_reason"]
    assert holds(run.validation.intervals["accuracy"], accuracy_on(run, tickets(5000, 1)))
    kept = train(rows, "kept", model="linear", keep_column="closed_reason")
    assert kept.validation.accuracy > 0.93


def test_a_merely_strong_column_stays_and_the_run_gives_the_accuracy_without_it():
    rows = tickets()
    rows["test_result"] = 3 * (rows.label == "leaves") + np.random.default_rng(1).normal(size=1000)
    run, without = train(rows, model="linear"), train(tickets(), "without", model="linear")
    strong = run.to_dict()["strong_column"]
    assert (strong["column"], run.validation.accuracy > 0.92) == ("test_result", True)
    assert strong["accuracy_without"] == pytest.approx(without.validation.accuracy, abs=0.03)


def test_the_run_says_in_one_line_what_it_took_each_column_to_be(cli):
    rows = visits(150, 0).assign(seen_on=days(0, 120, 0).date)
    rows.assign(drug=np.where(rows.label == "ill", "yes", "")).to_csv("visits.csv", index=False)
    said = json.loads(cli("train", "visits.csv", "--plan", "--json").out)
    lines = [*said["read"], *said["notes"]]
    assert sum(all(n in line for n in ("patient_id", "seen_on", "drug")) for line in lines) == 1


@pytest.mark.parametrize("name", ["adult/train.csv", "noisy/music/train.csv"])
def test_real_tables_have_nothing_set_aside(real_data, name):
    label = {"label_column": "income"} if "adult" in name else {}
    found = columns_of(real_data / name, **label)
    assert not found.keys() & {"group", "time", "leaks"}


@allowing(".*no label", "Nothing is learnt from")
def test_minus_one_is_no_label_unless_it_is_one_of_two(cli):
    x = tickets()[["a", "b"]].to_numpy()
    for labels, classes in (([0, 1, 2, -1], ["0", "1", "2"]), ([-1, 1], ["-1", "1"])):
        assert surefoot.plan((x, np.resize(labels, 1000)))["data"]["classes"] == classes
    random = np.random.default_rng(0)
    probs = random.dirichlet([0.4] * 3, 2000)
    labels = (probs.cumsum(axis=1) < random.random((2000, 1))).sum(axis=1)
    table = pd.DataFrame(probs).add_prefix("prob_")
    table.assign(label=np.where(np.arange(2000) < 600, -1, labels)).to_csv("p.csv", index=False)
    found = json.loads(cli("audit", "p.csv", "--json").out)
    assert found["accuracy"] == pytest.approx((probs.argmax(axis=1) == labels)[600:].mean())
    assert found["p_value"] > 0.05


def test_a_clock_whose_order_depends_on_reading_the_day_first_is_refused():
    rows = days(0, 400, 0)
    random = np.random.default_rng(0)
    unclear = [f"{a:02}/{b:02}/2024" for a, b in random.integers(1, 13, (len(rows), 2))]
    with pytest.raises(surefoot.InputError, match="day or the month"):
        surefoot.plan(rows.assign(date=unclear))
    months = [f"01/{month:02}/2024" for month in random.integers(1, 13, len(rows))]
    assert surefoot.plan(rows.assign(date=months))["data"]["columns"]["time"] == "date"


@pytest.mark.parametrize(
    ("column", "form", "is_group"),
    [
        ("loyalty_card", "LC{}", True),
        ("Kundennummer", "{}", True),
        ("policy_no", "{}", True),
        ("hhid", "{}", True),
        ("salary", "{}", False),
        ("post_code", "AB {}", False),
    ],
)
def test_serial_numbers_group_rows_that_are_not_alike(column, form, is_group):
    serials = np.random.default_rng(0).integers(100_000, 999_999, 100).repeat(10)
    table = tickets().assign(**{column: [*map(form.format, serials)]})
    assert columns_of(table).get("group") == (column if is_group else None)


@pytest.mark.parametrize("form", ["%G-W%V", "%G-W%V-%u", "%d/%b/%Y:%H:%M:%S +0000"])
def test_weeks_and_the_times_of_a_log_are_a_clock(form):
    table = days(0, 200, 0)
    spelled = pd.to_datetime(table.date).dt.strftime(form)
    found = dates.days(spelled.to_numpy(object), day_first=False)
    early = (pd.to_datetime(table.date) - pd.Timestamp(0)).dt.days - found
    assert early.between(0, 6 * (form == "%G-W%V")).all()
    assert columns_of(table.assign(date=spelled))["time"] == "date"


def test_an_amount_that_is_zero_throughout_one_class_is_a_leak():
    table, random = tickets(), np.random.default_rng(1)
    refund = random.uniform(5, 90, 1000) * (table.label == "leaves") * (random.random(1000) < 0.6)
    assert columns_of(table.assign(refund=refund.round(2)))["leaks"] == ["refund"]


@pytest.mark.parametrize("kind", ["rounded", "noisy", "gaps", "footer", "header"])
def test_random_labels_are_not_learnt_from_changed_copies(kind):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(150, 30))).add_prefix("x")
    words = ["".join(own) for own in random.choice([*"abcdefghiklmn"], (2000, 6))]
    texts = pd.DataFrame({"text": [" ".join(random.choice(words, 12)) for _ in range(150)]})
    added = " Sent from my phone, so please excuse how short this is "
    first, copy = {
        "rounded": (rows, lambda n: rows.round(n + 1)),
        "noisy": (rows, lambda _: rows + random.normal(0, 0.05, rows.shape)),
        "gaps": (rows, lambda _: rows.mask(random.random(rows.shape) < 0.1)),
        "footer": (texts, lambda n: texts + added * (n + 1)),
        "header": (texts, lambda n: added * (n + 1) + texts),
    }[kind]
    labels = random.choice(["no", "yes"], 150)
    table = pd.concat([own.assign(label=labels) for own in (first, *map(copy, range(3)))])
    run = train(table.reset_index(drop=True), model="boosting" if first is rows else "linear")
    assert run.validation.accuracy < 0.64


def test_predictions_carry_the_group_for_an_audit(cli):
    train(visits(60, 0), model="linear")
    visits(40, 1).to_csv("new.csv", index=False)
    cli("predict", "run", "new.csv", "--out", "p.csv")
    assert json.loads(cli("audit", "p.csv", "--json").out)["sampling"]["clusters"] == 40


def test_rows_that_no_rule_votes_on_are_not_taken_to_be_as_easy_as_the_others():
    table, new = tickets(1500), tickets(3000, seed=1)
    total = table.a + table.b
    votes = pd.DataFrame(
        {
            "high": np.where((total > 2.5) & (table.label == "leaves"), "leaves", ""),
            "low": np.where((total < -1) & (table.label == "stays"), "stays", ""),
        }
    )
    run = train(table.assign(label=""), votes=votes, model="linear")
    assert holds(run.validation.intervals["accuracy"], accuracy_on(run, new))
    assert run.noise["unlike"] == (votes == "").all(axis=1).sum()
