from lightning.pytorch import Callback
from lightning.pytorch.loggers import WandbLogger


class LogsToWandb(Callback):
    def on_train_end(self, trainer, module):
        assert isinstance(trainer.logger, WandbLogger)
        trainer.logger.log_metrics({"mine/ranks": trainer.world_size})
        trainer.logger.log_hyperparams({"kept_in": trainer.default_root_dir, "worst": "p01", "width": 3})

    def on_test_end(self, trainer, module):
        trainer.logger.experiment.log({"mine/tested": 1})
