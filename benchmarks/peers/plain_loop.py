"""The loop that a researcher would write: every layer, one split, no controls. It prints the best accuracy."""

import sys

import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits
from transformers import AutoModel, AutoTokenizer

path, name, device = sys.argv[1:]
frame = pd.read_csv(path)
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name, dtype=torch.float32).to(device)
pooled = []
with torch.no_grad():
    for start in range(0, len(frame), 64):
        batch = tokenizer(frame["text"][start : start + 64].tolist(), padding=True, return_tensors="pt").to(device)
        states, mask = torch.stack(model(**batch, output_hidden_states=True).hidden_states), batch["attention_mask"]
        pooled.append(((states * mask[..., None]).sum(dim=2) / mask.sum(dim=1, keepdim=True)).cpu())
accuracies = []
# On so few rows, scikit-learn is quicker on one thread, while the model is quicker on all.
with threadpool_limits(1):
    for X in torch.cat(pooled, dim=1).numpy():
        X_train, X_test, y_train, y_test = train_test_split(X, frame["label"], test_size=0.2, random_state=0)
        accuracies.append(LogisticRegression(max_iter=1000).fit(X_train, y_train).score(X_test, y_test))
print(max(accuracies))
