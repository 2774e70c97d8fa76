"""The splits that a table's column gives, and the seeded cuts that supply the missing ones."""

import random
from collections import Counter
from collections.abc import Hashable, Sequence

from unprobe.corpus import names
from unprobe.corpus.options import Options
from unprobe.corpus.table import Table
from unprobe.corpus.wording import clip, count

SPLITS = ("train", "dev", "test")
_FEWEST_FOR_DEV = 10
_IS_TEST = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), "test"),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), "train"),
}


def take_splits(table: Table, text: str, options: Options) -> list[str]:
    """Each row's split, if a column gives it. That column is then no longer in the table."""
    meanings, expected = (_IS_TEST, "true or false") if options.test_column else (names.SPLIT, "train, dev or test")
    found = [name for name in table.columns if name != text and names.are_splits(name, table.columns[name])]
    chosen, usual = options.test_column or options.split_column, ["split"] if "split" in found else found
    if chosen == names.SKIP:
        chosen, usual = None, [name for name in usual if name == "split"]
    column = table.choose(chosen, usual, "--test-column" if options.test_column else "--split-column")
    if column is None:
        for name in [*found, *filter(names.is_test_flag, table.columns)]:
            flag = "--split-column" if name in found else "--test-column"
            table.notes.append(f"The column {name} seems to give splits, and was not used. {flag} {name} uses it.")
        return []
    values = [value.lower() for value in table.labels(column)]
    for row in (row for row, value in enumerate(values) if value not in meanings):
        advice = "" if chosen or column == "split" else " If this column is no split, pass --split-column _."
        raise table.fault(row, f"the {column} {clip(values[row])!r} is not {expected}.{advice}")
    if not chosen and column != "split":
        table.notes.append(f"The splits are those of the column {column}.")
    del table.columns[column]
    return [meanings[value] for value in values]


def complete_splits(
    given: Sequence[str], groups: Sequence[Hashable], unit: str, seed: int
) -> tuple[list[list[int]], list[str]]:
    """The sentences of each split by their positions, and notes. A lone split counts as unsplit data.

    `given` and `groups` have an entry a sentence. No cut divides a group, and `unit` says what one is.
    """
    # `random()` is the one stream that Python promises not to change between versions.
    generator = random.Random(seed)

    def cut(sentences: list[int], share: float) -> tuple[list[int], list[int]]:
        sizes, taken, wanted = Counter(groups[at] for at in sentences), set(), round(share * len(sentences))
        for group in sorted(sizes, key=lambda _: generator.random()):
            if sizes[group] <= 2 * wanted:  # it brings the cut nearer to its size
                taken.add(group)
                wanted -= sizes[group]
        if not taken and wanted and len(sizes) > 1:
            taken.add(min(sizes, key=sizes.__getitem__))
        return [at for at in sentences if groups[at] not in taken], [at for at in sentences if groups[at] in taken]

    train, dev, test = ([at for at, found in enumerate(given) if found == split] for split in SPLITS)
    if len(set(given)) == 1:
        (train, test), dev = cut(train + dev + test, 0.2), []
        how = "The corpus has no splits of its own, so it was cut 72/8/20"
    elif not test:
        (train, test), how = cut(train, 0.2), "There is no test split, so a fifth of train was cut off as test"
    elif not train:
        train, dev, how = dev, [], "There is no train split, so dev was cut into train and a tenth as dev"
    else:
        how = "There is no dev split, so a tenth of train was cut off as dev"
    if not dev and len(train) >= _FEWEST_FOR_DEV:
        train, dev = cut(train, 0.1)
    notes = [f"{how}, by {unit} with seed {seed}: train {len(train):,}, dev {len(dev):,}, test {len(test):,}."]
    if not dev:
        notes = (
            notes if len(set(given)) == 1 else (["There is no train split, so dev serves."] if "dev" in given else [])
        )
        why = f"too few for a cut by {unit}" if len(train) < _FEWEST_FOR_DEV else f"all with the same {unit}"
        notes.append(f"Dev is empty: train has {count(len(train), 'sentence')}, {why}.")
    return [train, dev, test], notes
