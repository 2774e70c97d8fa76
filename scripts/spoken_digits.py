"""The digit and the speaker in each layer of wav2vec2, as a study of arrays: python spoken_digits.py FOLDER OUT

FOLDER has recordings of the Free Spoken Digit Dataset, named DIGIT_SPEAKER_TAKE.wav. Takes 0 to 2 are the test set.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import AutoFeatureExtractor, AutoModel

import unprobe

NAME, RATE = "facebook/wav2vec2-base-960h", 16_000


@torch.no_grad()
def mean_states(paths: list[Path]) -> np.ndarray:
    """Shape (layers, recordings, width)."""
    extractor, model, rows = AutoFeatureExtractor.from_pretrained(NAME), AutoModel.from_pretrained(NAME).eval(), []
    for path in paths:
        rate, samples = wavfile.read(path)
        inputs = extractor(resample_poly(samples / 2**15, RATE, rate), sampling_rate=RATE, return_tensors="pt")
        rows.append(torch.cat(model(**inputs, output_hidden_states=True).hidden_states).mean(dim=1).numpy())
    return np.stack(rows, axis=1)


if __name__ == "__main__":
    paths = sorted(Path(sys.argv[1]).rglob("*.wav"))
    labels = pd.DataFrame([path.stem.split("_") for path in paths], columns=["digit", "speaker", "take"])
    labels["split"] = np.where(labels["take"].astype(int) < 3, "test", "train")
    tasks, layers = ["digit", "speaker"], [0, 6, 9, 12]
    run = unprobe.run(
        labels, activations=mean_states(paths), tasks=tasks, layers=layers, erasers="leace", out=sys.argv[2]
    )
    shown = run.results.query("keep == 'rest' and (eraser == 'none' or (eraser == 'leace' and erased == 'speaker'))")
    print(shown.pivot(index=["eraser", "task"], columns="layer", values="accuracy").round(3))
