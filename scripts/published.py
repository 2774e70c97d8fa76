"""The table of published results beside ours, which are taken from the committed studies."""

from dataclasses import dataclass

from committed import interval, one, rows, table_two

from unprobe.measure.sources import MODEL


@dataclass(frozen=True)
class Reproduction:
    paper: str
    result: str
    published: str
    ours: str
    study: str


def _in_table_two(vectors, side=""):
    (row,) = (row for row in table_two() if row["Vectors"] == vectors)
    return " / ".join(row[f"{side}{task} %"] for task in ("CCG", "sem"))


def _most_at(study, effect):
    return f"most at layer {max(rows(study, 'amnesic'), key=lambda row: row[effect])['layer']}"


def _reproductions():
    for result, vectors in (("BERT's accuracy %, ccg / sem", "v_orig"), ("The same, after INLP of sem", "v_nosem")):
        yield Reproduction("Guo et al.", result, _in_table_two(vectors, "Paper "), _in_table_two(vectors), "paper")
    harm = _most_at("amnesic-ewt", "added_loss")
    yield Reproduction("Belrose et al. (2023)", "Erasing `upos` harms BERT", "most at layer 11", harm, "amnesic-ewt")
    for place, layers in (("subject", "in the lower layers"), ("verb", "in the top layers")):
        result, study = f"BERT uses number at the {place}", f"agreement-{place}"
        yield Reproduction("Lasri et al. (2022)", result, layers, _most_at(study, "damage"), study)
    neuron = "{unit} of layer {layer}".format(**one("german", "units", rank=1))
    yield Reproduction("Quirke et al. (2023)", "The German neuron of pythia-70m", "669 of layer 4", neuron, "german")
    uuas = interval(one("trees", "trees", source=MODEL, is_best=True), "uuas")
    yield Reproduction("Chi et al. (2020)", "UUAS % of multilingual BERT, layer 7", "about 80", uuas, "trees")
    labelled = interval(one("arcs", "readability", probe="mlp"), "accuracy")
    yield Reproduction("Tenney et al. (2019)", "Dependency labels %, by an MLP on BERT", "93.4", labelled, "arcs")


def published():
    for each in _reproductions():
        yield {
            "Paper": each.paper,
            "Result": each.result,
            "Published": each.published,
            "Ours": each.ours,
            "Command": f"`unprobe run results/{each.study}/study.toml`",
        }
