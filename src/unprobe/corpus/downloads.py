"""Public corpora, pinned by commit and by SHA-256."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from unprobe.corpus.corpus import Corpus, assemble
from unprobe.corpus.memory import read_objects
from unprobe.corpus.options import Options
from unprobe.corpus.pickles import read_frame
from unprobe.corpus.splits import SPLITS
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError
from unprobe.storage import atomic_path, cache_root


@dataclass(frozen=True)
class Download:
    address: str
    checksums: dict[str, str]
    notice: str


_GITHUB = "https://raw.githubusercontent.com"
_PMB = f"{_GITHUB}/RikVN/DRS_parsing/190838f9adea2af616eb76156d2e66c8565a6c6e/parsing/layer_data/4.0.0"
_PMB_CREDIT = (
    "The Parallel Meaning Bank and its semantic tags are the work of Abzianidze, Bos and colleagues at the University "
    "of Groningen (2017), under ODC-BY 1.0. The raw texts keep the licences of their sources."
)
_LAYERS_CREDIT = f"{_PMB_CREDIT} The CoNLL layers were extracted by Rik van Noord."
_PAPER = "paper-gold"

DOWNLOADS = {
    _PAPER: Download(
        f"{_GITHUB}/wigwit/analyzing-INLP/e73f649259898461a7b3cbd019df0d290050e551/data/pmb_gold",
        {
            "gold_train.pkl": "f2c1e68a39459565e744a725060d439d992198f2594c61f722f60c88285f36a0",
            "gold_dev.pkl": "5a9c4f75db2d6fd666b5f87d12a1b4cc0f9eaa76d41111580bae87450de33819",
            "gold_test.pkl": "7c807200a98733ca1a3107b1cb69d4bea9a10f3fcbad444ef29d6437d6a709f6",
        },
        f"{_PMB_CREDIT} The paper's authors made the splits, and the CCG tags with depccg (Yoshikawa et al., 2017).",
    ),
    "pmb-4.0.0-en": Download(
        f"{_PMB}/en/gold",
        {
            "train.conll": "cdbb6035a71112ad1c0e1707b9a16f7180cc78fe6e5d308f9240ec2da22a3f7a",
            "dev.conll": "ac2abf3c55607a13efea523d258854633b1225d6173031e69bf56023adafc761",
            "test.conll": "1c6c137292ad2cb6750fa2fd22655bb17eb71aa282b9e15b88ba0a11217c83c9",
        },
        _LAYERS_CREDIT,
    ),
    "pmb-4.0.0-de": Download(
        f"{_PMB}/de/gold",
        {
            "train.conll": "ff09288b3ed4e20e85d576d15ff24f3741d7c1c9c873088355910f676d9aab69",
            "dev.conll": "adb7f60e5f264ca61c27b3ba6953feacc2bd19f34ce261a33a1118e26422f0dd",
            "test.conll": "3d9324f7ca3db8be4cc76bf7aacc70a500de9e78a4be7461e51273897a27a3cf",
        },
        _LAYERS_CREDIT,
    ),
    "ud-english-ewt": Download(
        f"{_GITHUB}/UniversalDependencies/UD_English-EWT/15d613d8447b3478787d4c278730a1e48a945efb",
        {
            "en_ewt-ud-dev.conllu": "531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6",
            "en_ewt-ud-test.conllu": "e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd",
        },
        "UD English EWT is the work of Silveira et al. (2014) and the UD contributors, under CC BY-SA 4.0.",
    ),
}


def paper_corpus() -> Corpus:
    """The paper's own splits, downloaded on first use."""
    advice = "If you have a copy, pass the folder that holds train.tsv, dev.tsv and test.tsv with --data DIR."
    files = _retrieve(_PAPER, advice)
    frames = {}
    for split in SPLITS:
        # The bytes that are unpickled are the very ones that were hashed.
        data = files[name := f"gold_{split}.pkl"].read_bytes()
        if hashlib.sha256(data).hexdigest() != DOWNLOADS[_PAPER].checksums[name]:
            raise UnprobeError(f"{name} changed after it was downloaded. {advice}")
        frames[split] = read_frame(data)
    return assemble(_PAPER, read_objects(frames, Options(word_column="text")), seed=0)


def fetch_corpus(name: str, folder: Path) -> None:
    """Put a corpus of `DOWNLOADS` in `folder`, in a form that `read_corpus` reads. No other data is overwritten."""
    if name not in DOWNLOADS:
        raise UnprobeError(f"There is no corpus {name!r} to fetch. The names are {name_some(DOWNLOADS, 20)}.")
    if name == _PAPER:
        corpus = paper_corpus()
        contents = {f"{split}.tsv": _as_tsv(corpus, split).encode() for split in SPLITS}
    else:
        contents = {file: path.read_bytes() for file, path in _retrieve(name, "Check the connection.").items()}
    contents["NOTICE.txt"] = f"{DOWNLOADS[name].notice}\n".encode()
    if taken := [
        file for file, data in contents.items() if (folder / file).exists() and (folder / file).read_bytes() != data
    ]:
        raise UnprobeError(f"{folder} already holds a different {name_some(taken)}. Choose another folder with --out.")
    for file, data in contents.items():
        with atomic_path(folder / file) as scratch:
            scratch.write_bytes(data)


def _retrieve(name: str, advice: str) -> dict[str, Path]:
    import pooch

    download, folder = DOWNLOADS[name], cache_root() / "corpora" / name
    folder.mkdir(parents=True, exist_ok=True)
    files = {}
    for file, checksum in download.checksums.items():
        address = f"{download.address}/{file}"
        try:
            files[file] = Path(
                pooch.retrieve(address, checksum, file, folder, downloader=pooch.HTTPDownloader(timeout=30))
            )
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"HTTP status {status}" if status else error.strerror or type(error).__name__
            raise UnprobeError(f"Could not download {address} ({cause}). {advice}") from None
        except ValueError:
            raise UnprobeError(f"{address} does not match its pinned SHA-256, and was discarded. {advice}") from None
    return files


def _as_tsv(corpus: Corpus, split: str) -> str:
    tags = zip(corpus.labels("sem", split), corpus.labels("ccg", split), strict=True)
    blocks = ("".join("\t".join((word, *next(tags))) + "\n" for word in words) for words in corpus.sentences(split))
    return "word\tsem\tccg\n" + "\n".join(blocks) + "\n"
