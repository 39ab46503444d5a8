"""Predict psychiatric diagnoses and symptom ratings from EEG, with numbers that can be believed."""

from typing import TYPE_CHECKING

import lazy_loader

from eegdx.core.version import __version__ as __version__

if TYPE_CHECKING:
    from eegdx.api import Pool as Pool
    from eegdx.api import Study as Study
    from eegdx.api import audit as audit
    from eegdx.api import compare as compare
    from eegdx.api import fit as fit
    from eegdx.api import load as load
    from eegdx.api import pretrain as pretrain
    from eegdx.core.errors import UserError as UserError
else:
    __getattr__, __dir__, __all__ = lazy_loader.attach(
        __name__,
        submod_attrs={
            "core.errors": ["UserError"],
            "api": ["Pool", "Study", "audit", "compare", "fit", "load", "pretrain"],
        },
    )
