"""Flaws in the data that would make a run's figures mislead."""

import re
from collections import Counter
from collections.abc import Iterator

from surefoot.data.corpus import Corpus
from surefoot.errors import listing
from surefoot.names import label_key


def cautions(corpus: Corpus) -> Iterator[str]:
    yield from corpus.notes
    yield from _classes_spelled_twice(corpus.classes)


def _classes_spelled_twice(classes: tuple[str, ...]) -> Iterator[str]:
    def loosely(name: str) -> str:
        name = label_key(name).casefold().rstrip(",;!")
        return {"1": "true", "0": "false"}.get(name) or re.sub(r"(?<=\D)[ _-](?=\D)", "", name)

    keys = {name: loosely(name) for name in classes}
    spellings = Counter(keys.values())
    # Single letters may well be classes in both cases.
    if alike := [repr(name) for name, key in keys.items() if spellings[key] > 1 and key[1:]]:
        yield (
            f"The classes {listing(alike)} differ only in case or spelling. If they are one, "
            "spell them alike."
        )
