import gzip
import json
import re
import shlex
import shutil
import tomllib

import pytest
import typer
from doc_tables import RESULTS, TABLES
from fill_docs import MARKED, PAGES, filled
from locations import ROOT, real
from result_tables import columns, described, row_classes

import unprobe
from examples import run_program
from unprobe.analyses.fairness.spec import FairnessSettings
from unprobe.analyses.reliance.spec import AmnesicSpec, SteeringSettings
from unprobe.analyses.spec import FORMAT_VERSION
from unprobe.cli.main import app
from unprobe.corpus.spec import CorpusSpec
from unprobe.models.spec import ModelSpec
from unprobe.study.spec import Study, load_study, parse_study

pytestmark = pytest.mark.cross_validates

TEXT = {page.name: page.read_text(encoding="utf-8") for page in PAGES}
VERBS = typer.main.get_command(app).commands


def examples(language):
    """The code blocks of each page that has any, but for those marked as needing a cluster or a download."""
    pattern = rf"(?<!<!-- needs a cluster -->\n)(?<!<!-- needs a download -->\n)^```{language}\n(.*?)^```"
    return {name: found for name, text in TEXT.items() if (found := re.findall(pattern, text, re.M | re.S))}


@pytest.mark.parametrize("page", [name for name, text in TEXT.items() if MARKED.search(text)])
def test_tables_are_those_of_the_committed_results(page):
    assert TEXT[page] == filled(TEXT[page]), "Run `make docs`."


def test_every_table_stands_once():
    assert sorted(found[2] for text in TEXT.values() for found in MARKED.finditer(text)) == sorted(TABLES)


@pytest.mark.parametrize("kind", row_classes(), ids=lambda kind: kind.__name__)
def test_a_table_is_described_by_columns_that_it_has(kind):
    opening, entries = described(kind)
    # With no docstring, a dataclass gets its signature as one.
    assert not opening.startswith(kind.__name__)
    assert {name for names, _ in entries for name in names} <= dict(columns(kind)).keys()


def test_the_listed_columns_are_those_that_a_run_writes():
    [kind] = [kind for kind in row_classes() if kind.table == "readability"]
    listed = [name + end for name, has_ends in columns(kind) for end in ("", "_low", "_high")[: 3 if has_ends else 1]]
    assert (RESULTS / "demo/readability.csv").read_text().splitlines()[0].split(",") == listed


@pytest.mark.parametrize("study", sorted(RESULTS.glob("*/study.toml")), ids=lambda path: path.parent.name)
def test_committed_studies_are_the_ones_that_were_run(study):
    def agree(asked, ran):
        return all(agree(value, ran[key]) for key, value in asked.items()) if isinstance(asked, dict) else asked == ran

    # An earlier version repeats an earlier cut, which no command of the manual makes.
    assert tomllib.loads(study.read_text())["format_version"] == FORMAT_VERSION
    asked = load_study(study).model_dump(exclude_none=True, exclude={"corpus": True, "amnesic": {"pairs"}})
    assert agree(asked, parse_study(json.loads(study.with_name("provenance.json").read_text())["spec"]).model_dump())


@pytest.mark.parametrize("page", examples("python"))
def test_python_examples_run(page, tmp_path, monkeypatch):
    run_program("\n".join(examples("python")[page]), page, tmp_path, monkeypatch)


def test_the_notebook_goes_from_a_data_frame_to_a_finding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    names = {}
    for cell in json.loads((ROOT / "examples/from_a_data_frame.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["finding"].verdict == "reads" and names["finding"].figures["over_strongest"].low > 0


@pytest.mark.parametrize("page", examples("toml"))
def test_study_examples_are_valid(page):
    for example in examples("toml")[page]:
        assert parse_study(tomllib.loads(example)).corpus.path


@pytest.mark.parametrize(
    "line",
    [
        line
        for blocks in examples("sh").values()
        for line in "".join(blocks).replace("\\\n", "").splitlines()
        if line.startswith("unprobe ")
    ],
)
def test_commands_use_real_verbs_and_options(line):
    _, verb, *arguments = shlex.split(line, comments=True)
    assert VERBS[verb].make_context(verb, arguments).params


def test_every_public_name_key_and_option_is_documented():
    manual = "\n".join(TEXT.values())
    keys = [
        key
        for section in (Study, CorpusSpec, ModelSpec, AmnesicSpec, SteeringSettings, FairnessSettings)
        for key in section.model_fields
    ]
    flags = [flag for verb in VERBS.values() for option in verb.params for flag in option.opts if flag[0] == "-"]
    assert [name for name in unprobe.__all__ if f"`{name}" not in TEXT["api.md"]] == []
    assert [key for key in keys if not re.search(rf"[`\[]{key}[`\]]", TEXT["studies.md"])] == []
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", TEXT[page.name]):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.slow
def test_the_german_neuron_is_found_and_used_as_the_manual_says(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for packed in real("ud-pud").glob("*.gz"):
        (folder := tmp_path / "data/ud-pud" / packed.name[:2]).mkdir(parents=True)
        (folder / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    exec(re.search(r"needs a download -->\n```python\n(.*?)```", TEXT["sites.md"], re.S)[1], {})
    for line in examples("sh")["sites.md"][-1].replace("\\\n", "").splitlines():
        assert command(*shlex.split(line)[1:]).status == 0
    run = unprobe.open_run("runs/german")
    assert run.table("units").loc[0, ["layer", "unit", "worst_rank"]].tolist() == [4, 669, 1]
    for row in run.table("amnesic_tags").itertuples():
        assert re.search(rf"\| {row.tag} \| {row.added_loss:.2f} \| .* \| `{row.verdict}` \|", TEXT["sites.md"])


@pytest.mark.slow
def test_the_monitor_of_the_manual_stops_only_the_high_stakes_request(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(real("high-stakes"), tmp_path / "data/high-stakes")
    for line in examples("sh")["monitors.md"][0].replace("\\\n", "").splitlines():
        assert command(*shlex.split(line)[1:]).status == 0
    exec(re.search(r"needs a download -->\n```python\n(.*?)```", TEXT["monitors.md"], re.S)[1], names := {})
    assert names["scores"].stopped.tolist() == [False, True]
