"""The built-in families of features. `eegdx.features` exports them."""
