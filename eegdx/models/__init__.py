"""Plain `nn.Module`s from (batch, n_chans, n_times) to (batch, n_outputs). Each is imported when first used."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "cnn1d": ["CNN1D"],
        "compact_conformer": ["CompactConformer"],
        "eeg_conformer": ["EEGConformer"],
        "eegnet": ["EEGNet"],
        "fusion_head": ["FusionHead"],
    },
)
