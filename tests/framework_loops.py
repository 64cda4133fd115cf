"""The spy of own_loops.py under the real Lightning and Transformers trainers."""

import lightning
import torch
import transformers
from lightning.pytorch.loggers import CSVLogger
from own_loops import DATA, NOISY, Spy
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

from surefoot.integrations import Loss
from surefoot.integrations.lightning import CalibrationMetric, Selection
from surefoot.integrations.transformers import Trainer

ROWS = [{"x": x, "label": int(y), "unused": "text"} for x, y in DATA]
NOISY_ROWS = [{"x": x, "label": int(y)} for x, y in NOISY]
PLAIN_SGD = {"optim": "sgd", "lr_scheduler_type": "constant", "max_grad_norm": 0}


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.spy, self.ece = Spy(), CalibrationMetric()
        self.epochs, self.validated = [], []

    def training_step(self, batch):
        _, (x, y) = batch
        logits = self.spy(x)
        self.epochs.append(self.current_epoch)
        return {"loss": cross_entropy(logits, y), "logits": logits}

    def validation_step(self, batch):
        logits = self.spy(batch[0])
        self.ece(batch[1], logits=logits)
        self.log("own_ece", self.ece)
        return {"logits": logits, "labels": batch[1]}

    def on_validation_end(self):
        if not self.trainer.sanity_checking:
            self.validated.append(self.global_step)

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.5)
        steps = self.trainer.estimated_stepping_batches
        cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        return [optimizer], [{"scheduler": cosine, "interval": "step"}]


class Following(Module):
    """Trains as its sampler says."""

    def __init__(self, sampler):
        super().__init__()
        self.sampler = sampler

    def training_step(self, batch):
        indices, (x, _) = batch
        logits, sampler = self.spy(x), self.sampler
        weights, targets = sampler.weights(indices), sampler.targets(indices)
        loss = Loss()(logits, targets, weights=weights, noise=sampler.noise)
        return {"loss": loss, "logits": logits}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(sampler, module=None, loader=None, validation=None, ckpt_path=None, callbacks=(), **given):
    module = module or Module()
    trainer = lightning.Trainer(
        **{
            "accelerator": "cpu",
            "max_epochs": -1,
            "logger": CSVLogger("logs"),
            "enable_progress_bar": False,
            "enable_model_summary": False,
            "enable_checkpointing": bool(callbacks),
            "callbacks": [Selection(sampler), *callbacks],
            **given,
        }
    )
    loader = sampler.loader(DATA) if loader is None else loader
    trainer.fit(module, loader, validation or DataLoader(DATA, 60), ckpt_path=ckpt_path)
    return module


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.spy = Spy()

    def forward(self, x, labels=None):
        logits = self.spy(x)
        return {"loss": cross_entropy(logits, labels), "logits": logits}


def hf_trainer(sampler, kind=Trainer, validation=ROWS, rows=ROWS, **given):
    defaults = {"output_dir": "out", "per_device_train_batch_size": 10, "learning_rate": 0.1}
    defaults |= {"per_device_eval_batch_size": 30, "eval_strategy": "epoch", "save_strategy": "no"}
    defaults |= {"use_cpu": True, "disable_tqdm": True, "dataloader_pin_memory": False}
    arguments = transformers.TrainingArguments(**defaults | given)
    return kind(Model(), arguments, train_dataset=rows, eval_dataset=validation, sampler=sampler)
