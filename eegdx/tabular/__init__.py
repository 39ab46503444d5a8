"""XGBoost and scikit-learn on a table of features, and the selectors that go in front of them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
