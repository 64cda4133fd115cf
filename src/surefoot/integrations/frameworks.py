"""What the integrations with Lightning and Transformers share."""

from torch import nn

from surefoot.errors import InputError
from surefoot.extras import install_hint
from surefoot.integrations.driver import Driver
from surefoot.integrations.settings import Predict


def missing_extra(extra: str, error: ModuleNotFoundError) -> ModuleNotFoundError:
    message = f"This integration needs the extra {extra!r}. {install_hint(extra)}"
    return ModuleNotFoundError(message, name=error.name)


def refuse(conflicts: list[str]) -> None:
    if conflicts:
        raise InputError("\n".join(conflicts))


def begin_round(
    driver: Driver, index: int, model: nn.Module, predict: Predict | None = None
) -> None:
    """Choose the pool with the model in evaluation mode; from here the framework keeps count."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        driver.go_to(index, predict)
    finally:
        for module, mode in modes:
            module.training = mode
    course = driver.course
    course.trained = course.first_batch
    driver.stated_length = course.batches(course.round)
