import csv
import os
import re
import shutil
import subprocess
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
from matplotlib.text import Text
from planted import TAGS, planted_study

from unprobe import INLP, UnprobeWarning, open_run
from unprobe.erasers.methods import METHODS
from unprobe.report import fonts
from unprobe.report.content import Chart, Table
from unprobe.report.drawing import drawn, panels, rendered
from unprobe.report.exports import as_latex
from unprobe.report.phrases import layer_list
from unprobe.study.run import page_for

pytestmark = pytest.mark.renders

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def folder(tiny, tmp_path_factory):
    base = tmp_path_factory.mktemp("report")
    planted_study(base, 2, erasers=["inlp", "leace", "conditional", "mean", "splince"], seeds=[0])
    return base / "run"


def test_figures_and_tables_are_saved(folder):
    for name in ("accuracy_by_layer", "erased_by_probed", "inlp_path", "overlap", "worst_tags"):
        assert (folder / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (folder / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
    assert all((folder / f"tables/verdicts.{kind}").stat().st_size for kind in ("csv", "tex"))


def test_each_figure_has_its_data_beside_it(folder):
    run = open_run(folder)
    assert all(len(pd.read_csv(folder / f"figures/{name}.csv")) for name in run.figures)
    data = pd.read_csv(folder / "figures/accuracy_by_layer.csv").query("table == 'results' and eraser == 'none'")
    drawn_first = run.figure("accuracy_by_layer").axes[0].lines[0].get_ydata()
    assert drawn_first == pytest.approx(100 * data.query("task == 'two'")["accuracy"], abs=1e-3)


def test_a_pdf_is_legible_in_one_column_of_a_paper(folder):
    run = open_run(folder)
    for name in set(run.figures) - {"erased_by_probed"}:
        points = float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", (folder / f"figures/{name}.pdf").read_bytes())[1])
        smallest = min(
            text.get_fontsize() for text in run.figure(name, for_column=True).findobj(Text) if text.get_text()
        )
        assert smallest * 3.25 * 72 / points >= 6, name


def test_the_page_needs_no_network(folder):
    links = re.findall(r'(?:src|href)="(.{5})', (folder / "report.html").read_text())
    assert set(links) <= {"data:", "#warn", "#find", "#sect", "#meth"} and len(links) > 5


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


def test_the_page_and_the_terminal_open_with_the_same_few_lines(folder, command):
    run, printed = open_run(folder), command("report", folder).out
    opening = (folder / "report.html").read_text().partition("<nav")[0]
    assert opening.count("<li>") == printed.count("\n- ") + 1 == 4 < len(run.findings) and opening.count("<img") == 1
    assert all(each.claim in " ".join(printed.split()) for each in run.findings[:4])
    assert run.findings[0].evidence not in " ".join(printed.split())


def test_one_layer_gets_a_dot_for_each_series(folder):
    axes = open_run(folder).figure("accuracy_by_layer").axes[0]
    names = [label.get_text().replace("\n", " ") for label in axes.get_xticklabels()]
    dots = {line.get_label(): line.get_xydata()[0] for line in axes.lines if line.get_label() in names}
    assert len(names) == 7 and [dots[name][0] for name in names] == list(range(7)) and axes.get_xlabel() == "Layer: 1"
    erased = open_run(folder).results.query(
        "eraser == 'leace' and erased == 'one' and task == 'two' and keep == 'rest'"
    )
    assert dots["LEACE"][1] == pytest.approx(100 * erased["accuracy"].item()) and axes.get_ylim()[0] > 0


def test_an_erasure_that_did_not_finish_is_ringed(folder, tiny, tmp_path, monkeypatch):
    def rings(run):
        return [line for line in run.figure("accuracy_by_layer").axes[0].lines if "not finish" in line.get_label()]

    monkeypatch.setitem(METHODS, "inlp", replace(METHODS["inlp"], estimator=partial(INLP, max_rounds=0)))
    planted_study(tmp_path, 0, erasers=["inlp"], seeds=[0])
    assert (len(rings(open_run(tmp_path / "run"))), len(rings(open_run(folder)))) == (1, 0)


def test_the_pairs_of_six_tasks_fit_on_a_page():
    assert panels(30)[0].get_figheight() < 15


def titled(text):
    figure, (axes,) = panels(1)
    axes.set_title(text)
    return figure


def test_characters_that_no_font_has_are_warned_of():
    with pytest.warns(UnprobeWarning, match="No installed font has \U00017000"):
        drawn(Chart("", "", lambda: titled("a \U00017000")))


@pytest.mark.skipif(not fonts._font_with_most(frozenset("名詞動")), reason="no font has Chinese characters")
@pytest.mark.filterwarnings("error")
def test_chinese_is_drawn_in_a_font_that_has_it():
    noun, verb = (drawn(Chart("", "", partial(titled, text))) for text in ("名詞", "動詞"))
    assert rendered(noun, "png") != rendered(verb, "png") and rendered(noun, "pdf").startswith(b"%PDF")


def test_only_a_failure_that_may_pass_advises_repeating(folder):
    def advice(*causes):
        return replace(page_for(open_run(folder)), failures=dict(enumerate(causes))).advice

    assert "Repeat" in advice("OSError: No space left on device")
    assert "Repeat" not in advice("_LinAlgError: not positive-definite", "It needs a job that failed: a.")


def test_layers_are_listed_in_runs():
    assert layer_list([12, 0, 1, 2, 5, 6]) == "layers 0 to 2, 5, 6, 12"


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
@pytest.mark.parametrize("width", [500, 1100])
def test_the_page_in_a_browser(folder, tmp_path, width):
    survey = """<script>onload = () => { document.querySelectorAll("details").forEach(each => each.open = true);
    document.body.innerText = [
      document.title, document.scripts.length, [...document.images].filter(image => image.naturalWidth).length,
      document.documentElement.scrollWidth <= innerWidth,
      innerWidth < 1000 || [...document.querySelectorAll(".scroll")].every(box => box.scrollWidth <= box.clientWidth),
      [...document.querySelectorAll("nav a")].every(link => document.querySelector(link.hash)),
      ["S\\\\NP", "PRP$", "<b>", "=A1"]
        .every(tag => [...document.querySelectorAll("td")].some(c => c.textContent == tag)),
    ].join("|") }</script>"""
    (tmp_path / "page.html").write_text((folder / "report.html").read_text() + survey)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += f" --disable-component-update --dump-dom --window-size={width},900"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [CHROMIUM, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert re.search(r"<body>one, two in the activations\|1\|8(\|true){4}</body>", page), page[-300:]
