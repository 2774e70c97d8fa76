"""Word vectors from ONNX Runtime, in batches of like length: the usual quick way to run an encoder on a CPU."""

import warnings

import numpy as np
import onnxruntime
import torch
import transformers
from scipy import sparse
from workloads import MODEL

BATCH_SENTENCES = 128


class _AllStates(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(MODEL, attn_implementation="eager")

    def forward(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True).hidden_states


def export(path):
    ids, sizes = torch.arange(1000, 1024).view(3, 8), {0: "sentences", 1: "tokens"}
    with warnings.catch_warnings(action="ignore"):
        example = (ids, (ids < 1022).long())
        torch.onnx.export(_AllStates().eval(), example, path, dynamic_shapes=(sizes, sizes), verbose=False)
    return path


def encode(path, corpus):
    """Shape (layers, words, width), held in memory."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    runtime, tokenizer = onnxruntime.InferenceSession(path, options), transformers.AutoTokenizer.from_pretrained(MODEL)
    sentences = [list(words) for split in corpus.splits for words in corpus.model_words(split)]
    first_rows = np.cumsum([0, *map(len, sentences)])
    by_length = np.argsort([len(ids) for ids in tokenizer(sentences, is_split_into_words=True)["input_ids"]])
    outputs = runtime.get_outputs()
    vectors = np.empty((len(outputs), first_rows[-1], outputs[0].shape[-1]), np.float32)
    for chosen in np.array_split(by_length, len(sentences) // BATCH_SENTENCES):
        batch = tokenizer([sentences[at] for at in chosen], is_split_into_words=True, padding=True, return_tensors="np")
        states = runtime.run(None, {"ids": batch["input_ids"], "mask": batch["attention_mask"]})
        words = np.array([batch.word_ids(at) for at in range(len(chosen))], float)
        is_piece = ~np.isnan(words)
        piece_rows = (words + first_rows[chosen, None])[is_piece].astype(int)
        rows, homes, counts = np.unique(piece_rows, return_inverse=True, return_counts=True)
        means = sparse.csr_array((1 / counts[homes], (homes, np.flatnonzero(is_piece))), (len(rows), is_piece.size))
        for layer, state in zip(vectors, states, strict=True):
            layer[rows] = means.astype(np.float32) @ state.reshape(is_piece.size, -1)
    return vectors
