"""A tiny new BERT on Banking77. Usage: python with_transformers.py TRAIN_CSV [SAMPLES]"""

import re
import sys

import pandas
import transformers
from transformers import BertConfig, BertForSequenceClassification, TrainingArguments

import surefoot
from surefoot.integrations.transformers import Trainer

table = pandas.read_csv(sys.argv[1]).sample(frac=1, random_state=0)
labels, intents = pandas.factorize(table["category"], sort=True)
samples = int(sys.argv[2]) if len(sys.argv) > 2 else len(table)
vocabulary, rows, held = {"[PAD]": 0, "[CLS]": 1}, [], samples // 10
for text, label in zip(table["text"][:samples], labels, strict=False):
    words = ["[CLS]", *re.findall(r"\w+", text.lower()), *24 * ["[PAD]"]][:24]
    ids = [vocabulary.setdefault(word, len(vocabulary)) for word in words]
    rows.append({"input_ids": ids, "attention_mask": [min(i, 1) for i in ids], "label": label})

transformers.set_seed(0)
size = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
start = {"num_attention_heads": 4, "initializer_range": 0.1, "attention_probs_dropout_prob": 0.0}
config = BertConfig(vocab_size=len(vocabulary), num_labels=77, **size, **start)
sampler = surefoot.Sampler(labels[held:samples], recipe="max-entropy", rounds=6, batch_size=32)
trainer = Trainer(
    sampler=sampler,
    model=BertForSequenceClassification(config),
    args=TrainingArguments(
        "runs/banking77",
        per_device_train_batch_size=32,
        per_device_eval_batch_size=256,
        learning_rate=5e-3,
        eval_strategy="epoch",
    ),
    train_dataset=rows[held:],
    eval_dataset=rows[:held],
    compute_metrics=lambda p: {"accuracy": (p.predictions.argmax(1) == p.label_ids).mean()},
)
trainer.train()
print(f"accuracy {trainer.evaluate()['eval_accuracy']:.3f}")
sampler.write_report("runs/banking77", classes=intents)
