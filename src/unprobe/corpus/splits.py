"""Which split a name stands for, and the seeded cuts that supply the missing ones."""

import random
from collections.abc import Mapping

from unprobe.corpus.part import Sentence
from unprobe.corpus.wording import count

SPLITS = ("train", "dev", "test")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation", "testa"), "dev"),
    **dict.fromkeys(("test", "testing", "testb"), "test"),
}
_FEWEST_FOR_DEV = 10


def complete_splits(supplied: Mapping[str, list[Sentence]], seed: int) -> tuple[dict[str, list[Sentence]], list[str]]:
    """Return all three splits and notes on how they were made. A lone split counts as unsplit data."""
    # `random()` is the one stream that Python promises not to change between versions.
    generator = random.Random(seed)

    def cut(sentences: list[Sentence], share: float) -> tuple[list[Sentence], list[Sentence]]:
        order = sorted(range(len(sentences)), key=lambda _: generator.random())
        taken = set(order[: round(share * len(sentences))])
        return [s for i, s in enumerate(sentences) if i not in taken], [sentences[i] for i in sorted(taken)]

    if len(supplied) == len(SPLITS):
        return {split: supplied[split] for split in SPLITS}, []
    if len(supplied) == 1:
        (train, test), dev = cut(next(iter(supplied.values())), 0.2), None
        how = "The corpus has no splits of its own, so it was cut 72/8/20"
    elif "test" not in supplied:
        (train, test), dev = cut(supplied["train"], 0.2), supplied["dev"]
        how = "There is no test split, so a fifth of train was cut off as test"
    elif "train" not in supplied:
        train, dev, test = supplied["dev"], None, supplied["test"]
        how = "There is no train split, so dev was cut into train (nine tenths) and dev (one tenth)"
    else:
        train, dev, test = supplied["train"], None, supplied["test"]
        how = "There is no dev split, so a tenth of train was cut off as dev"
    if dev is None:
        train, dev = cut(train, 0.1) if len(train) >= _FEWEST_FOR_DEV else (train, [])
    notes = [f"{how}, by sentence with seed {seed}: train {len(train):,}, dev {len(dev):,}, test {len(test):,}."]
    if not dev:
        empty = f"Dev is empty: train has {count(len(train), 'sentence')}, and a cut needs {_FEWEST_FOR_DEV}."
        if len(supplied) == 1:
            notes.append(empty)
        else:
            notes = [empty if "train" in supplied else f"There is no train split, so dev serves as train. {empty}"]
    return {"train": train, "dev": dev, "test": test}, notes
