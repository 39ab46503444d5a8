"""Predict psychiatric diagnoses and symptom scores from EEG, with numbers that can be believed."""

from typing import TYPE_CHECKING

import lazy_loader

from eegdx.core.version import __version__ as __version__

if TYPE_CHECKING:
    from eegdx.core.errors import UserError as UserError
    from eegdx.study.api import Study as Study
    from eegdx.study.api import audit as audit
    from eegdx.study.api import compare as compare
    from eegdx.study.api import fit as fit
    from eegdx.study.api import load as load
else:
    __getattr__, __dir__, __all__ = lazy_loader.attach(
        __name__, submod_attrs={"core.errors": ["UserError"], "study.api": ["Study", "audit", "compare", "fit", "load"]}
    )
