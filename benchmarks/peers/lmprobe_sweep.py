"""lmprobe's sweep of every layer, on one split. It prints the best accuracy."""

import sys

import pandas as pd
from lmprobe import Probe
from sklearn.model_selection import train_test_split

path, name, device = sys.argv[1:]
train, test = train_test_split(pd.read_csv(path), test_size=0.2, random_state=0)
true, false = (train["text"][train["label"] == label].tolist() for label in (1, 0))
sweep = Probe.sweep_layers(name, true, false, pooling="mean", device=device, batch_size=64, dtype="float32")
print(max(sweep.score(test["text"].tolist(), test["label"].tolist()).values()))
