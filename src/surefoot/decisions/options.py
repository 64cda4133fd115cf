"""The options of the stages that follow a run's recalibrator."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from surefoot.options.declaring import CALIBRATION, Doc, OptionGroup


def _as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return json.dumps({str(name): str(share) for name, share in value.items()}, sort_keys=True)
    return value


class DecisionOptions(OptionGroup):
    class_shares: Annotated[
        str | None,
        BeforeValidator(_as_text),
        Doc(CALIBRATION, "The classes' shares in use, if not the data's: equal, or as spam=0.02."),
    ] = None
