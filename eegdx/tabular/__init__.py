"""Models without a network: trees, linear models and scikit-learn pipelines, and the selectors in front of them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
