import csv
import os
import re
import shutil
import subprocess

import pytest
from planted import TAGS, planted_study

from unprobe import open_run
from unprobe.report.content import Table
from unprobe.report.exports import as_latex
from unprobe.report.phrases import layer_list

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def folder(tiny, tmp_path_factory):
    base = tmp_path_factory.mktemp("report")
    planted_study(tiny("bert"), base, 2, erasers=["inlp", "leace", "conditional", "mean", "splince"], seeds=[0])
    return base / "run"


def test_figures_and_tables_are_saved(folder):
    for name in ("accuracy_by_layer", "erased_by_probed", "inlp_path", "overlap", "worst_tags"):
        assert (folder / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (folder / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
    assert all((folder / f"tables/verdicts.{kind}").stat().st_size for kind in ("csv", "tex"))


def test_the_page_needs_no_network(folder):
    links = re.findall(r'(?:src|href)="(.{5})', (folder / "report.html").read_text())
    assert set(links) <= {"data:", "#warn"} and len(links) > 5


def test_tags_stay_text_in_plots(folder):
    figure = open_run(folder).figure("worst_tags")
    labels = [label for axes in figure.axes for label in axes.get_yticklabels()]
    assert any(label.get_text().startswith("$x_1$") for label in labels)
    assert not any(label.get_parse_math() for label in labels)


def test_tags_stay_text_in_spreadsheets(folder):
    with (folder / "tables/tags.csv").open() as file:
        assert {row["tag"] for row in csv.DictReader(file)} == set(TAGS) - {"=A1"} | {"'=A1"}
    with (folder / "results.csv").open() as file:
        assert min(float(row["change"]) for row in csv.DictReader(file)) < 0


def test_tags_stay_text_in_latex():
    line = as_latex(Table("t", "", ["tag"], [["[S\\NP] PRP$ <b> a_b&c 5%"]])).splitlines()[5]
    assert line == r"{[}S\textbackslash{}NP{]} PRP\$ \textless{}b\textgreater{} a\_b\&c 5\% \\"


def test_layers_are_listed_in_runs():
    assert layer_list([12, 0, 1, 2, 5, 6]) == "layers 0 to 2, 5, 6, 12"


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
@pytest.mark.parametrize("width", [500, 1300])
def test_the_page_in_a_browser(folder, tmp_path, width):
    survey = """<script>onload = () => { document.body.innerText = [
      document.title, document.scripts.length, [...document.images].filter(image => image.naturalWidth).length,
      document.documentElement.scrollWidth <= innerWidth,
      ["S\\\\NP", "PRP$", "<b>", "=A1"]
        .every(tag => [...document.querySelectorAll("td")].some(c => c.textContent == tag)),
    ].join("|") }</script>"""
    (tmp_path / "page.html").write_text((folder / "report.html").read_text() + survey)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += f" --disable-component-update --dump-dom --window-size={width},900"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [CHROMIUM, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert re.search(r"<body>one, two in bert\d*\|1\|7\|true\|true</body>", page), page[-300:]
