"""Fashion-MNIST in a plain loop. Usage: python plain_loop.py FOLDER_OF_IDX_FILES [SAMPLES]"""

import gzip
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import surefoot


def read(name, header):
    content = gzip.decompress(Path(sys.argv[1], name).read_bytes())
    return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=header)


samples = int(sys.argv[2]) if len(sys.argv) > 2 else 60_000
x = read("train-images-idx3-ubyte.gz", 16).view(-1, 784)[:samples] / 255
y = read("train-labels-idx1-ubyte.gz", 8)[:samples].long()
held = samples // 10
data, val_x, val_y = TensorDataset(x[held:], y[held:]), x[:held], y[:held]

torch.manual_seed(0)
sampler = surefoot.Sampler(y[held:], recipe="max-entropy", rounds=10, batch_size=128)
loader = DataLoader(sampler.indexed(data), batch_sampler=sampler)
model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, sampler.total_steps)

for epoch in sampler.rounds():
    for indices, (inputs, labels) in loader:
        logits = model(inputs)
        sampler.observe(indices, logits)
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, labels).backward()
        optimizer.step()
        schedule.step()
    val_logits = model(val_x).detach()
    print(f"{epoch}: accuracy {(val_logits.argmax(1) == val_y).float().mean():.3f}")
    validation = surefoot.Accumulator()
    validation.update(val_y, logits=val_logits)
    sampler.record(validation=validation)
sampler.write_report("runs/fashion")
