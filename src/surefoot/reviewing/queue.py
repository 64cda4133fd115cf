"""Which samples Check shows next."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TypeAlias

from surefoot.arrays import Integers
from surefoot.data.check_files import ACCEPTED, CHOSEN, RANDOM
from surefoot.labels.checks import LATER_RANDOM_SHARE
from surefoot.reviewing.answers import Answer, repeat_number
from surefoot.runs.aims import ESTIMATE, Asker
from surefoot.seeds import Stream, generator

Answers: TypeAlias = Mapping[int, Answer]

_ROUND = 1 << 40
"""Of the checks' stream. The others count checks, and never get here."""
_PLANNED = 100
_DEALT, _SILENT_SECONDS = 10, 150
"""A browser wakes a tab in the background only once a minute."""


@dataclass(frozen=True)
class Tab:
    name: str = ""
    shown: tuple[int, ...] = ()
    """The rows that it has on its screen, or is about to show again."""


@dataclass(frozen=True)
class Plan:
    """What the label estimate would have checked next. Without one, all rows are random."""

    useful: Sequence[int] = ()
    chances: Mapping[int, float] = field(default_factory=dict)
    """The rows that were drawn by their need, in that order."""
    again: Sequence[int] = ()
    """By `repeat_number`."""
    share_again: float = 0.0
    share_random: float = LATER_RANDOM_SHARE

    @classmethod
    def of(cls, asker: Asker) -> "Plan":
        rows, share = asker.rows, asker.share_again
        repeated = Counter(row for row, _ in rows.checked.repeats)
        again = asker.to_ask_again(_DEALT if share else 0).tolist()
        again = [repeat_number(row, repeated[row], len(rows)) for row in again]
        if asker.left_for_the_model:
            return cls(asker.most_useful(_PLANNED).tolist(), {}, again, share, asker.share_random)
        if asker.aim.name != ESTIMATE:
            return cls((), {}, again, share)
        drawn, chances = asker.by_need(rows.open_to_checks()[0], _PLANNED)
        return cls((), dict(zip(drawn.tolist(), chances.tolist(), strict=True)), again, share)


class Queue:
    """The next random row is always the first of one fixed shuffle that is still free.

    So it is uniform among the rows that are left, and no reload or restart draws another in place
    of a hard one. What a tab holds is free again when that tab closes or falls silent.
    """

    def __init__(self, rows: Integers, seed: int) -> None:
        self._shuffled: list[int] = generator(seed, Stream.CHECK, _ROUND).permutation(rows).tolist()
        self._in_use = set(self._shuffled)
        self._tabs: dict[str, tuple[float, dict[int, str]]] = {}
        """When each tab last asked, and how each row that it holds was drawn."""
        self._repeated_at = -1, 0
        """The number of repeats, and that of the answers when the last one came."""

    @property
    def held(self) -> dict[int, str]:
        oldest = time.monotonic() - _SILENT_SECONDS
        live = (rows for asked, rows in self._tabs.values() if asked > oldest)
        return {row: drawn for rows in live for row, drawn in rows.items()}

    def release(self, tab: Tab) -> None:
        self._tabs.pop(tab.name, None)

    def deal(
        self, tab: Tab, answers: Answers, repeats: Answers, plan: Plan, owed: int
    ) -> dict[int, str]:
        """The tab's next rows. It holds those, and the ones that it has shown already.

        Once no others are left, it gets other tabs' rows, from the end that they reach last.
        """
        self.release(tab)
        held = self.held
        again = dict.fromkeys(islice(self._to_repeat(len(answers), repeats, plan, held), 1), RANDOM)
        own = again | dict(islice(self._upcoming(answers, plan, owed, held), _DEALT))
        self._tabs[tab.name] = time.monotonic(), own | dict.fromkeys(tab.shown, "shown")
        return own or dict(reversed([*islice(self._upcoming(answers, plan, owed, {}), _DEALT)]))

    def _to_repeat(
        self, answered: int, repeats: Answers, plan: Plan, held: dict[int, str]
    ) -> Iterator[int]:
        """The page shows them as random rows, so that nothing tells of the first answer."""
        if self._repeated_at[0] != len(repeats):
            self._repeated_at = len(repeats), answered
        yield from (n for n, own in repeats.items() if own.kind == "none" and n not in held)
        if (answered - self._repeated_at[1] + 1) * plan.share_again >= 1:
            yield from (n for n in plan.again if n not in repeats and n not in held)

    def _upcoming(
        self, answers: Answers, plan: Plan, owed: int, held: dict[int, str]
    ) -> Iterator[tuple[int, str]]:
        """Rows that wait in the file come first. Then come the random ones that are `owed`.

        Without useful rows, all are random. Chance may also draw a label that was only accepted,
        and a row that another tab has chosen but not shown: else it would miss the hard rows.
        """
        for row, answer in answers.items():
            if answer.kind == "none" and row in self._in_use and row not in held:
                owed -= answer.drawn == RANDOM
                yield row, RANDOM if answer.drawn == RANDOM else CHOSEN
        taken = {row for row, answer in answers.items() if answer.drawn != ACCEPTED}
        by_chance = chain(plan.chances, self._shuffled)
        at_random = (r for r in by_chance if r not in taken and held.get(r, CHOSEN) == CHOSEN)
        chosen = (r for r in plan.useful if r not in taken and r not in answers and r not in held)
        while True:
            is_turn = owed > 0 or len(taken) * plan.share_random % 1 < plan.share_random
            if not is_turn and (pick := next(chosen, None)) is not None:
                yield pick, CHOSEN
            elif (pick := next(at_random, None)) is not None:
                owed -= 1
                yield pick, RANDOM
            else:
                return
            taken.add(pick)
