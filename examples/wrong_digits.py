"""Digits whose look-alikes are confused: a model that believes them, 100 checks, a better model.

This is `make demo`. The true digits stand in for the person who checks.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import surefoot

LOOK_ALIKES = {7: 1, 8: 3, 9: 4, 5: 6}
folder = Path("runs/demo")
folder.mkdir(parents=True, exist_ok=True)

digits = load_digits()
images, test_images, true, test_true = train_test_split(
    digits.images, digits.target, test_size=0.3, stratify=digits.target, random_state=0
)
# Like a person, this labeller errs in the same way on similar samples.
given = true.copy()
for digit, look_alike in LOOK_ALIKES.items():
    rows = np.flatnonzero(true == digit)
    distance = ((images[rows] - images[true == look_alike].mean(axis=0)) ** 2).sum(axis=(1, 2))
    given[rows[distance < np.quantile(distance, 0.6)]] = look_alike
data = folder / "digits.npz"
np.savez(data, x_train=images, y_train=given, x_test=test_images, y_test=test_true)
print(f"1. Of {len(true):,} digits, {(given != true).mean():.0%} are labelled as a look-alike.")

before = surefoot.train(data, out=folder / "unchecked")
print(
    f"2. A model believes them. It agrees with {before.validation.accuracy:.0%} of held-out "
    f"labels, and they hint that {before.noise['wrong']:.0%} are wrong.\n"
    f"   On true digits it is right {before.test.accuracy:.0%} of the time."
)

checks = folder / "checks.csv"
if not checks.exists():
    rows = surefoot.review(data, next=100)
    rows.assign(label=true[rows["id"].astype(int)]).to_csv(checks, index=False)
print(f"3. {len(pd.read_csv(checks))} labels are checked, in {checks}.")

after = surefoot.train(data, checked=checks, out=folder / "checked")
low, high = after.noise["interval"]
print(
    f"4. Now Surefoot knows that {low:.0%} to {high:.0%} of the labels are wrong, and which.\n"
    f"   On true digits the new model is right {after.test.accuracy:.0%} of the time.\n"
    f"Report: {after.out / 'report.html'}"
)
