"""Downloads, from a server on loopback."""

import gzip
import hashlib
import os
import pickle
import re
import socket
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from locations import CASES, real

from unprobe.cli.corpora import fetch
from unprobe.corpus import read_corpus
from unprobe.corpus.downloads import DOWNLOADS, Download, fetch_corpus, paper_corpus
from unprobe.corpus.pickles import read_frame
from unprobe.errors import UnprobeError


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """Point every download at a closed port, so that no test can reach a real address."""
    monkeypatch.setenv("UNPROBE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    for name, download in list(DOWNLOADS.items()):
        monkeypatch.setitem(DOWNLOADS, name, replace(download, address=address))


@pytest.fixture
def serve(monkeypatch):
    servers = []

    def serve(name, folder):
        server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setitem(DOWNLOADS, name, replace(DOWNLOADS[name], address=f"http://127.0.0.1:{server.server_port}"))
        servers.append(server)
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def test_the_paper_s_pickles_equal_the_tables_and_are_cached(serve):
    server = serve("paper-gold", real("upstream"))
    corpus = paper_corpus()
    assert corpus.fingerprint == read_corpus(real("paper-gold")).fingerprint
    assert (corpus.name, corpus.notes) == ("paper-gold", ())
    server.shutdown()
    server.server_close()
    assert paper_corpus().fingerprint == corpus.fingerprint


@pytest.mark.parametrize(
    ("name", "served", "expected"),
    [
        ("paper-gold", "upstream", "paper-gold"),
        ("pmb-4.0.0-en", "pmb-4.0.0/en", "pmb-4.0.0/en"),
        ("pmb-4.0.0-de", "pmb-4.0.0/de", "pmb-4.0.0/de"),
        ("ud-english-ewt", "ud-english-ewt", "ud-english-ewt"),
        *((name, name, name) for name in ("blimp", "truth", "world-places")),
    ],
)
def test_fetch_gives_the_published_files(serve, tmp_path, name, served, expected):
    serve(name, real(served))
    fetch_corpus(name, tmp_path / "out")
    fetched = {file.name: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    assert re.search(b"BY|MIT", fetched.pop("NOTICE.txt"))
    assert fetched == {file.name: file.read_bytes() for file in (real(expected)).iterdir() if file.suffix != ".txt"}


def test_the_whole_of_ewt_is_fetched_unzipped(serve, write, tmp_path):
    for file in real("ud-english-ewt-full").iterdir():
        write(f"site/{file.stem}", gzip.decompress(file.read_bytes()))
    serve("ud-english-ewt-full", tmp_path / "site")
    fetch_corpus("ud-english-ewt-full", tmp_path / "out")
    assert len(list((tmp_path / "out").glob("*.conllu"))) == 3


def test_fetch_shows_the_licence_and_overwrites_nothing(serve, monkeypatch, tmp_path, capsys):
    checksum = hashlib.sha256((CASES / "10_quote.tsv").read_bytes()).hexdigest()
    monkeypatch.setitem(DOWNLOADS, "tiny", Download("", {"10_quote.tsv": checksum}, "Free to use."))
    serve("tiny", CASES)
    monkeypatch.chdir(tmp_path)
    fetch("tiny")
    fetch("tiny")
    assert "Free to use." in capsys.readouterr().out
    assert read_corpus("tiny").fingerprint == read_corpus(CASES / "10_quote.tsv").fingerprint
    (tmp_path / "tiny" / "10_quote.tsv").write_text("edited")
    with pytest.raises(UnprobeError, match=r"10_quote\.tsv already exists. Give --force"):
        fetch("tiny")
    with pytest.raises(UnprobeError, match=r"no corpus 'ewt'.*ud-english-ewt"):
        fetch("ewt")


def test_offline_says_how_to_pass_data():
    with pytest.raises(UnprobeError, match=r"Could not download.*--data DIR"):
        paper_corpus()


def test_a_missing_or_changed_file_is_refused_and_not_kept(serve, write, tmp_path):
    serve("paper-gold", write("site/other", "").parent)
    with pytest.raises(UnprobeError, match="HTTP status 404"):
        paper_corpus()
    write("site/gold_train.pkl", pickle.dumps([]))
    with pytest.raises(UnprobeError, match="does not match its pinned SHA-256"):
        paper_corpus()
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_the_unpickler_runs_nothing_that_a_pickle_names(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(AttributeError):
        read_frame(pickle.dumps(MakesFolder()))
    assert not (tmp_path / "made").exists()
