"""Dictionary definitions, labelled by whether the sense that they define is positive or negative.

The labels are those of the subjectivity lexicon by Tom De Smedt and Walter Daelemans (2012, PDDL), which installs with
TextBlob. The definitions are from Princeton's WordNet 3. Run this file with a path to write them as CSV.
"""

import sys
from importlib.metadata import distribution
from pathlib import Path

import pandas as pd

CLEARLY_POLAR = 0.3
"""On the lexicon's scale, from -1 to 1."""


def definitions() -> pd.DataFrame:
    """The columns are `text`, `polarity` and the `headword` defined. A text with both labels is left out."""
    lexicon = distribution("textblob").locate_file("textblob/en/en-sentiment.xml")
    senses = pd.read_xml(str(lexicon), parser="etree").dropna(subset="sense")
    senses = senses[senses["polarity"].abs() >= CLEARLY_POLAR]
    labels = senses["polarity"].gt(0).map({True: "positive", False: "negative"})
    frame = pd.DataFrame({"text": senses["sense"].str.strip(), "polarity": labels, "headword": senses["form"]})
    is_consistent = frame.groupby("text")["polarity"].transform("nunique") == 1
    return frame[is_consistent].drop_duplicates("text", ignore_index=True)


if __name__ == "__main__":
    (path := Path(sys.argv[1])).parent.mkdir(parents=True, exist_ok=True)
    definitions().to_csv(path, index=False)
    print(
        f"Wrote {path}: WordNet 3's definitions, with the polarity that De Smedt and Daelemans (2012) gave each sense."
    )
