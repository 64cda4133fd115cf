"""What a user would write in place of each command, for `speed.py`.

    python benchmarks/plain_scripts.py FUNCTION [ARGUMENT ...]

Each function imports only what it needs, since its start-up is timed too.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

MINI_LM, DINO = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"


def read(name):
    rows = pd.read_csv(f"{name}.csv")
    return rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))


def trees(name):
    import lightgbm

    return lightgbm.Booster(model_file=f"{name}.txt")


def save_trees(name, count=200):
    import lightgbm

    rows = read(name)
    model = lightgbm.LGBMClassifier(n_estimators=int(count)).fit(rows, rows.pop("label"))
    model.booster_.save_model(f"{name}-{count}.txt")


def calibrated(model, rows, labels):
    from sklearn.calibration import CalibratedClassifierCV

    CalibratedClassifierCV(model).fit(rows, labels)


def regression():
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=10, max_iter=1000)


def boost(name):
    import lightgbm

    rows = read(name)
    calibrated(lightgbm.LGBMClassifier(verbose=-1), rows, rows.pop("label"))


def one_hot(name):
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.preprocessing import OneHotEncoder

    rows = read(name)
    labels = rows.pop("label")
    LogisticRegressionCV().fit(
        OneHotEncoder().fit_transform(rows.select_dtypes("category")), labels
    )


def encode_texts(name):
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MINI_LM, local_files_only=True)
    model = transformers.AutoModel.from_pretrained(MINI_LM, local_files_only=True)
    texts, found = pd.read_csv(f"{name}.csv").text.tolist(), []
    with torch.no_grad():
        for start in range(0, len(texts), 32):
            some = texts[start : start + 32]
            batch = tokenizer(some, padding=True, truncation=True, return_tensors="pt")
            states = model(**batch).last_hidden_state * batch.attention_mask[..., None]
            found.append(torch.nn.functional.normalize(states.sum(dim=1)))
    np.save(f"{name}.npy", torch.cat(found).numpy())


def fit_encoded(name, checks=None):
    labels = pd.read_csv(f"{name}.csv", index_col="id").label
    if checks:
        labels.update(pd.read_csv(f"{checks}.csv", index_col="id").label)
    is_usable = labels.map(labels.value_counts()) >= 5
    calibrated(regression(), np.load(f"{name}.npy")[is_usable], labels[is_usable])


def fit_texts(name):
    encode_texts(name)
    fit_encoded(name)


def encode_photos(folder):
    import torch
    import transformers
    from PIL import Image

    processor = transformers.AutoImageProcessor.from_pretrained(DINO, local_files_only=True)
    model = transformers.AutoModel.from_pretrained(DINO, local_files_only=True)
    files, found = sorted(Path(folder).rglob("*.jpg")), []
    with torch.no_grad():
        for start in range(0, len(files), 32):
            batch = processor([*map(Image.open, files[start : start + 32])], return_tensors="pt")
            found.append(model(**batch).pooler_output)
    return torch.cat(found).numpy(), [file.parent.name for file in files]


def fit_photos(folder):
    calibrated(regression(), *encode_photos(folder))


def cross_predicted(model, rows, labels):
    from sklearn.model_selection import cross_val_predict

    return cross_val_predict(model, rows, labels, method="predict_proba")


def suspects(name):
    import lightgbm

    rows = read(name)
    cross_predicted(lightgbm.LGBMClassifier(verbose=-1), rows, rows.pop("label"))


def least_likely_texts(name):
    codes = pd.read_csv(f"{name}.csv").label.factorize(sort=True)[0]
    features, codes = np.load(f"{name}.npy")[codes >= 0], codes[codes >= 0]
    probs = cross_predicted(regression(), features, codes)
    print(probs[np.arange(len(codes)), codes].argsort()[:25])


def corrected_shares(name, checks):
    """The given labels' shares plus the checks' mean correction, with its standard error."""
    given = pd.get_dummies(read(name).label, dtype=float)
    true = pd.get_dummies(read(checks).set_index("id").label, dtype=float)
    corrections = true - given.loc[true.index]
    print(given.mean() + corrections.mean(), corrections.sem())


def predict(model, name):
    probs = trees(model).predict(read(name))
    pd.DataFrame({"prediction": probs > 0.5, "no": 1 - probs, "yes": probs}).to_csv("theirs.csv")


def drift(model, before, name):
    from scipy import stats

    old, new = read(before), read(name)
    trees(model).predict(new).mean()
    for column in new:
        if new[column].dtype == "category":
            counts = pd.DataFrame([rows[column].value_counts() for rows in (old, new)])
            stats.chi2_contingency(counts.fillna(0))
        else:
            stats.ks_2samp(old[column], new[column], method="asymp")


def sign_test(old, new, name):
    from scipy import stats

    rows = read(name)
    labels = rows.pop("label").cat.codes
    before, after = ((trees(model).predict(rows) > 0.5) == labels for model in (old, new))
    print(stats.binomtest((after & ~before).sum(), (after != before).sum()))


def audit(name):
    import audit_speed

    audit_speed.peers(pd.read_csv(f"{name}.csv", parse_dates=["seen"]))


def scaled(name, fit_on):
    """The labels of `fit_on`, and both files' probabilities after temperature scaling."""
    from scipy import optimize, special

    new, held = read(name), read(fit_on)
    labels = held.pop("label").to_numpy()

    def loss(temperature):
        log_probs = special.log_softmax(held / temperature, axis=1)
        return -log_probs[np.arange(len(labels)), labels].mean()

    temperature = optimize.minimize_scalar(loss, bounds=(0.05, 20)).x
    return labels, *(special.softmax(rows / temperature, axis=1) for rows in (held, new))


def recalibrate(name, fit_on):
    pd.DataFrame(scaled(name, fit_on)[2]).to_csv("theirs.csv")


def conformal_sets(name, fit_on):
    labels, held, new = scaled(name, fit_on)
    least = np.quantile(held[np.arange(len(labels)), labels], 0.05)
    sets = [" ".join(map(str, np.flatnonzero(row))) for row in new >= least]
    pd.DataFrame(new).assign(set=sets).to_csv("theirs.csv")


def diagrams(run):
    from sklearn import calibration, metrics

    saved = np.load(f"{run}/validation.npz")
    labels, probs = saved["labels"], 1 / (1 + np.exp(-np.diff(saved["logits"])[:, 0]))
    print(metrics.classification_report(labels, probs > 0.5))
    for display in (calibration.CalibrationDisplay, metrics.RocCurveDisplay):
        display.from_predictions(labels, probs).figure_.savefig("theirs.svg")


def over_seeds(name):
    import lightgbm
    from sklearn import model_selection, pipeline, preprocessing

    rows = read(name)
    labels = rows.pop("label")
    linear = pipeline.make_pipeline(preprocessing.StandardScaler(), regression())
    splits = model_selection.RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0)
    for model in (linear, lightgbm.LGBMClassifier(verbose=-1)):
        print(model_selection.cross_val_score(model, pd.get_dummies(rows), labels, cv=splits))


def to_onnx():
    """The fit takes no time, and stands in for loading a model."""
    import skl2onnx

    rows = np.eye(100, dtype=np.float32)
    model = regression().fit(rows, np.arange(100) % 2)
    Path("theirs.onnx").write_bytes(skl2onnx.to_onnx(model, rows[:1]).SerializeToString())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
