"""Selection and calibration for a training loop that is not Surefoot's. See docs/own-loop.md.

Names are imported on first use, because some of them need an extra.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surefoot.integrations.held_out import cscores as cscores
    from surefoot.integrations.modules import Loss as Loss
    from surefoot.integrations.modules import Mixup as Mixup
    from surefoot.integrations.modules import Muon as Muon

_HOMES = {"Loss": "modules", "Mixup": "modules", "Muon": "modules", "cscores": "held_out"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
