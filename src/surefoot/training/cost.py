"""Cost in epoch equivalents: passes over the training data, where scoring counts a third."""

from surefoot.recipe.options import Options
from surefoot.runs.run import read_run
from surefoot.selection.selector import Selector


def epoch_equivalents(trained: float, scored: float, samples: int) -> float:
    return (trained + scored / 3) / samples


def planned_cost(selector: Selector) -> float:
    schedule = selector.schedule
    trained = sum(schedule.trained(round) for round in schedule)
    passes = sum(selector.wants_fresh_logits(round) for round in schedule)
    fits = sum(map(schedule.fits_noise_after, schedule))
    scored = passes * schedule.samples + fits * schedule.held_out
    return epoch_equivalents(trained, scored, schedule.samples)


def cscore_epochs(options: Options) -> float:
    return options.cscore_epochs or max(2, (options.epochs or options.rounds or 0) / 4)


def upfront_cost(options: Options, samples: int) -> float:
    """The work done beforehand, cached or not. That behind a score file is not known."""
    if options.teacher is not None:
        teacher = read_run(options.teacher)
        spent = teacher.cost.epoch_equivalents + teacher.cost.upfront_epoch_equivalents
        scored = samples if options.teacher_scores == "final" else 0
        return epoch_equivalents(spent * teacher.to_dict()["data"]["train"], scored, samples)
    if needs_cscores(options):
        trained = (options.cscore_folds - 1) * samples * cscore_epochs(options)
        return options.cscore_repeats * epoch_equivalents(trained, samples, samples)
    return 0.0


def needs_cscores(options: Options) -> bool:
    return options.ranks_by_score and options.score == "cscore"
