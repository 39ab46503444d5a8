from eegdx.study.store.migrations import current_config as current_config
