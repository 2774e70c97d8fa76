"""Public corpora, pinned by commit and by SHA-256."""

import hashlib
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from unprobe.corpus.corpus import Corpus
from unprobe.corpus.pickles import read_frame
from unprobe.corpus.reading import read_corpus
from unprobe.corpus.splits import SPLITS
from unprobe.corpus.wording import name_some
from unprobe.errors import UnprobeError
from unprobe.overwriting import make_way_for
from unprobe.storage import atomic_path, cache_root


@dataclass(frozen=True)
class Download:
    address: str
    checksums: dict[str, str]
    notice: str


_PAPER = "paper-gold"
_LISTED = tomllib.loads(files(__package__).joinpath("downloads.toml").read_text(encoding="utf-8"))
DOWNLOADS = {name: Download(**entry) for name, entry in _LISTED.items()}


def paper_corpus(group_copies: bool = True) -> Corpus:
    """The paper's own splits, downloaded on first use."""
    advice = "If you have a copy, pass the folder that holds train.tsv, dev.tsv and test.tsv with --data DIR."
    paths, frames = _retrieve(_PAPER, advice), {}
    for split in SPLITS:
        # The bytes that are unpickled are the very ones that were hashed.
        data = paths[name := f"gold_{split}.pkl"].read_bytes()
        if hashlib.sha256(data).hexdigest() != DOWNLOADS[_PAPER].checksums[name]:
            raise UnprobeError(f"{name} changed after it was downloaded. {advice}")
        frames[split] = read_frame(data)
    corpus = read_corpus(frames, word_column="text", group_copies=group_copies)
    corpus.name = _PAPER
    return corpus


def fetch_corpus(name: str, folder: Path, force: bool = False) -> None:
    """Put a corpus of `DOWNLOADS` in `folder`, in a form that `read_corpus` reads."""
    if name not in DOWNLOADS:
        raise UnprobeError(f"There is no corpus {name!r} to fetch. The names are {name_some(DOWNLOADS, 20)}.")
    if name == _PAPER:
        corpus = paper_corpus()
        contents = {f"{split}.tsv": _as_tsv(corpus, split).encode() for split in SPLITS}
    else:
        contents = {file: path.read_bytes() for file, path in _retrieve(name, "Check the connection.").items()}
    contents["NOTICE.txt"] = f"{DOWNLOADS[name].notice}\n".encode()
    for file, data in contents.items():
        if not (folder / file).is_file() or (folder / file).read_bytes() != data:
            make_way_for(folder / file, force=force)
    for file, data in contents.items():
        with atomic_path(folder / file) as scratch:
            scratch.write_bytes(data)


def _retrieve(name: str, advice: str) -> dict[str, Path]:
    import pooch

    download, folder = DOWNLOADS[name], cache_root() / "corpora" / name
    folder.mkdir(parents=True, exist_ok=True)
    paths, downloader = {}, pooch.HTTPDownloader(timeout=30)
    for file, checksum in download.checksums.items():
        address = f"{download.address}/{file}"
        try:
            paths[file] = Path(pooch.retrieve(address, checksum, file, folder, downloader=downloader))
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"HTTP status {status}" if status else error.strerror or type(error).__name__
            raise UnprobeError(f"Could not download {address} ({cause}). {advice}") from None
        except ValueError:
            raise UnprobeError(f"{address} does not match its pinned SHA-256, and was discarded. {advice}") from None
    return paths


def _as_tsv(corpus: Corpus, split: str) -> str:
    tags = zip(corpus.labels("sem", split), corpus.labels("ccg", split), strict=True)
    blocks = ("".join("\t".join((word, *next(tags))) + "\n" for word in words) for words in corpus.sentences(split))
    return "word\tsem\tccg\n" + "\n".join(blocks) + "\n"
