"""MkDocs hooks. They add the pages and figures that lie outside docs/, and a page of signatures made from the code."""

from pathlib import Path

from mkdocs.structure.files import File

import unprobe
from unprobe.applying.step_scores import Scores
from unprobe.probes.alarm import Alarm
from unprobe.report.content import Finding
from unprobe.saved import Origin
from unprobe.study.run import Run

ROOT = Path(__file__).resolve().parents[1]
FROM_THE_ROOT = {"index.md": "README.md", "changelog.md": "CHANGELOG.md"}


def signatures():
    objects = [getattr(unprobe, name) for name in unprobe.__all__]
    opening = "# Classes and functions\n\nImport these from `unprobe`. The last five are only returned to you.\n\n"
    entries = [f"::: {each.__module__}.{each.__name__}\n" for each in (*objects, Run, Finding, Origin, Alarm, Scores)]
    return opening + "".join(entries)


def on_files(files, config):
    others = [*ROOT.glob("results/*/*.png"), *ROOT.glob("examples/*.*")]
    places = FROM_THE_ROOT | {(name := path.relative_to(ROOT).as_posix()): name for path in others}
    for place, source in places.items():
        files.append(File.generated(config, place, abs_src_path=str(ROOT / source)))
    files.append(File.generated(config, "signatures.md", content=signatures()))


def on_page_markdown(markdown, page, config, files):
    """Links are written for a reader of the repository, where docs/ is a level below the root."""
    markdown = markdown.replace("](docs/", "](").replace("](../", "](")
    for place, source in FROM_THE_ROOT.items():
        markdown = markdown.replace(f"]({source}", f"]({place}")
    return markdown
