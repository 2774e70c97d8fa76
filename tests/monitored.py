"""Texts and chats of which every second has one word that gives it away."""

import numpy as np
import pandas as pd

PLAIN_WORDS = [first + second for first in "bcdefghijklmnopq" for second in "aeiou0123"]
"""Each is two tokens in a tiny model. With fewer words, texts would be near copies of each other."""
MARK = "dog"


def marked_texts(rows, seed=0, lengths=(5, 12)):
    generator, texts = np.random.default_rng(seed), []
    for row in range(rows):
        words = generator.choice(PLAIN_WORDS, generator.integers(*lengths)).tolist()
        if row % 2:
            words[generator.integers(1, len(words))] = MARK
        texts.append(" ".join(words))
    return pd.DataFrame({"text": texts, "label": np.resize(["fine", "bad"], rows)})


def marked_chats(rows):
    """The word is in the assistant's turn."""
    frame, questions = marked_texts(rows), marked_texts(2 * rows, seed=1)["text"][::2]
    chats = [
        [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        for question, answer in zip(questions, frame["text"], strict=True)
    ]
    return pd.DataFrame({"messages": chats, "label": frame["label"]})
