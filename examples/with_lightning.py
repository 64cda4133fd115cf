"""Digits under Lightning. Usage: python with_lightning.py [SAMPLES]"""

import sys

import lightning
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import surefoot
from surefoot.integrations.lightning import Selection


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))

    def training_step(self, batch):
        _, (x, y) = batch
        logits = self.layers(x)
        return {"loss": nn.functional.cross_entropy(logits, y), "logits": logits}

    def validation_step(self, batch):
        x, y = batch
        logits = self.layers(x)
        self.log("accuracy", (logits.argmax(1) == y).float().mean())
        return {"logits": logits, "labels": y}

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=2e-2)
        steps = self.trainer.estimated_stepping_batches
        cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        return [optimizer], [{"scheduler": cosine, "interval": "step"}]


lightning.seed_everything(0)
samples = int(sys.argv[1]) if len(sys.argv) > 1 else 1500
x, y = map(torch.tensor, load_digits(return_X_y=True))
data = TensorDataset(x[:samples].float() / 16, y[:samples])
validation = DataLoader(TensorDataset(x[1500:].float() / 16, y[1500:]), batch_size=512)

sampler = surefoot.Sampler(y[:samples], recipe="max-entropy", rounds=10, batch_size=32)
loader = DataLoader(sampler.indexed(data), batch_sampler=sampler)
trainer = lightning.Trainer(max_epochs=-1, callbacks=[Selection(sampler)])
trainer.fit(Classifier(), loader, validation)
print(f"accuracy {trainer.callback_metrics['accuracy']:.3f}")
sampler.write_report("runs/digits")
