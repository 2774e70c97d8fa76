"""The paper's probe: one linear layer trained by AdamW, stopped early on dev loss."""

import math

import torch
from torch.optim.adamw import adamw

from unprobe.linalg.rows import spans
from unprobe.probes.descent import Solution

LEARNING_RATE, BATCH_ROWS, MOST_EPOCHS, PATIENCE = 0.01, 64, 100, 4


def solve_adam(
    X: torch.Tensor, y: torch.Tensor, X_dev: torch.Tensor, y_dev: torch.Tensor, outputs: int, seed: int
) -> Solution:
    """Batches go in corpus order, from torch's default random start. Dev rows labelled -1 are left out of the loss."""
    width = X.shape[1]
    if not (X.any() or X_dev.any()):
        # In a collapsed space only the bias learns, so the rest need not be computed.
        X, X_dev = X[:, :0], X_dev[:, :0]
    # A column of ones carries the bias, which torch starts and decays just as it does the weights.
    X, X_dev = (torch.cat([rows, rows.new_ones(len(rows), 1)], dim=1) for rows in (X, X_dev))
    bound = 1 / math.sqrt(width)
    start = torch.rand(outputs, X.shape[1], generator=torch.Generator().manual_seed(seed))
    weights = ((2 * start - 1) * bound).to(X)
    mean, variance, step = torch.zeros_like(weights), torch.zeros_like(weights), torch.zeros((), device=X.device)
    minus_one = X.new_full((BATCH_ROWS, 1), -1.0)
    batches = [(X[rows], y[rows, None]) for rows in spans(len(X), BATCH_ROWS)]
    best, stalled, epochs = math.inf, 0, 0
    while epochs < MOST_EPOCHS and stalled < PATIENCE:
        epochs += 1
        for block, labels in batches:
            # The clamp avoids subnormal numbers, which are many times slower.
            probabilities = (block @ weights.T).log_softmax(dim=1).clamp_(min=-30).exp_()
            gradient = probabilities.scatter_add_(1, labels, minus_one).div_(len(block)).T @ block
            adamw(
                [weights], [gradient], [mean], [variance], [], [step], fused=True, amsgrad=False, maximize=False,
                lr=LEARNING_RATE, beta1=0.9, beta2=0.999, weight_decay=0.01, eps=1e-8,
            )  # fmt: skip
        loss = torch.nn.functional.cross_entropy(X_dev @ weights.T, y_dev, ignore_index=-1).item()
        best, stalled = (loss, 0) if loss < best else (best, stalled + 1)
    return Solution(torch.nn.functional.pad(weights, (width + 1 - X.shape[1], 0)), epochs, stalled == PATIENCE)
