"""Damaged files are read or refused with an InputError, and never end in another exception."""

import gzip
import random
import struct
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import allowing

from surefoot import InputError
from surefoot.data.readers.published import read_idx_corpus
from surefoot.files.tables import read_table
from surefoot.recipe.resolve import builtin, request
from surefoot.studies.spec import read_spec

pytestmark = allowing(".* is not UTF-8", ".* is taken as the header", ".* a quote makes one cell")

PIECES = [
    *(bytes([byte]) for byte in b"\0\r\n\t\"',;|=#[]{}.-\\ \xff\xc3"),
    *(b"\xff\xfe", b"\xef\xbb\xbf", b"sep=;\n", b"1e999", b"9" * 30, b"nan"),
]
VALUES = [
    *(
        '""',
        '"\\u0000"',
        '"~no-such-user.toml"',
        '"."',
        '"a.py:"',
        '":f"',
        '"hf:"',
        f'"{"x" * 300}.toml"',
    ),
    *("0", "-1", "1.5", "1e308", "nan", "inf", "9" * 30, "true", "1979-05-27", "07:32:00"),
    *("[]", "[[]]", "[1, 1]", '["a"]', "[{}]", "{}", "{ a = 1 }", "[{ keep = [] }]"),
]
RECIPE = """recipe = "curriculum"
pacing = "root"
score = "loss"
model = "mlp"
epochs = 3
seed = 1
warmup = 1
stratify = true
device = "cpu"
label_file = "recipe.toml"
"""
STUDY = """preset = "quickstart"
title = "A study"
data = "digits"
seeds = 2
baseline = "a"
metric = "ece"
published = ""
[options]
epochs = 2
[arms.a]
recipe = "standard"
data = "digits"
baseline = "a"
[arms.b]
recipe = "max-entropy"
teacher = "a"
seeds = [1]
grid = { keep = [0.2] }
[grid]
mixup = [0.1, 0.2]
[margins]
ece = 0.01
[slurm]
jobs = 2
[claims.c]
text = "A claim"
checks = [{ arms = ["b"], metric = "ece", expect = "lower" }]
"""


def damaged(content, count=300):
    draw = random.Random(0)
    for _ in range(count):
        changed = content
        for _ in range(draw.randint(1, 4)):
            at, length = draw.randint(0, len(changed)), draw.choice([0, 0, 1, 3, 20, 10**6])
            put = draw.choice([b"", draw.randbytes(1), draw.choice(PIECES), changed[:at][-9:]])
            changed = changed[:at] + put + changed[at + length :]
        yield changed


def with_other_values(toml):
    lines = toml.splitlines()
    for number, line in enumerate(lines):
        for value in VALUES if "=" in line else ():
            changed = f"{line.partition('=')[0]}= {value}"
            yield "\n".join([*lines[:number], changed, *lines[number + 1 :]]).encode()


def survives(path, whole, contents, read):
    Path(path).write_bytes(whole)
    read(Path(path))  # or a reader that refuses everything would pass
    faults = {}
    for content in contents:
        Path(path).write_bytes(content)
        try:
            with suppress(InputError):
                read(Path(path))
        except Exception as error:
            faults.setdefault(repr(error)[:80], content)
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", b'id,label,p\n1,cat,0.5\n2,"dog, big",0.25\n3,cat,1e-3\n'),
        ("t.csv", "Title\n\nid;label;p\r\n1;Käse;0,5\r\n2;b;1.000,5\r\n".encode("utf-16")),
        ("t.jsonl", b'{"id": 1, "label": "a", "p": 0.5}\n{"id": 2, "label": null, "p": [1]}\n'),
    ],
)
def test_tables(name, content):
    def read(path):
        table = read_table(path)
        is_whole = path.read_bytes() == content
        assert not is_whole or (tuple(table.columns)[:3], len(table) > 1) == (
            ("id", "label", "p"),
            True,
        )
        for column in table.columns:
            assert len(table.text(column)) == len(table)
            table.numbers_or_none(column)

    survives(name, content, damaged(content), read)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("which", ["images-idx3", "labels-idx1"])
def test_idx_files(which, pack):
    files = {
        "images-idx3": struct.pack(">HBB3I", 0, 8, 3, 4, 2, 2) + bytes(range(16)),
        "labels-idx1": struct.pack(">HBBI", 0, 8, 1, 4) + bytes([0, 1, 0, 1]),
    }
    for name, content in files.items():
        Path(f"train-{name}-ubyte").write_bytes(content)
    contents = damaged(pack(files[which]), 150)
    survives(
        f"train-{which}-ubyte",
        pack(files[which]),
        contents,
        lambda path: read_idx_corpus(Path.cwd()),
    )


def test_recipe_files():
    contents = [*damaged(RECIPE.encode()), *with_other_values(RECIPE)]
    defaults = builtin()["kinds"]["images"]
    survives(
        "recipe.toml", RECIPE.encode(), contents, lambda path: request(path, {}).resolve(defaults)
    )


def test_study_files():
    Path("study.toml").write_text(STUDY)
    assert len(read_spec("study.toml", {}).arms) == 2
    contents = [*damaged(STUDY.encode()), *with_other_values(STUDY)]
    survives("study.toml", STUDY.encode(), contents, lambda path: read_spec(path, {}))
