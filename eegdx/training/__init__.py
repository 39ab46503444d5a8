"""Lightning modules, data modules and callbacks, and the learners that run them. The learners import without torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
