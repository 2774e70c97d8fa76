"""`unprobe cache`."""

import shutil
from typing import Annotated

import typer

from unprobe.cli.display import gigabytes, show_table
from unprobe.cli.options import CacheOption
from unprobe.errors import UnprobeError


def cache(
    keys: Annotated[list[str] | None, typer.Argument(help="Only these entries, by the start of their key.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Delete the entries.")] = False,
    cache: CacheOption = None,
) -> None:
    """List or clear cached activations."""
    from unprobe.encoding.cache import activations_root, entries

    found = entries(cache)
    for key in keys or []:
        if not any(entry.folder.name.startswith(key) for entry in found):
            raise UnprobeError(f"No cache entry has a key that starts with {key!r}. `unprobe cache` lists them.")
    found = [entry for entry in found if not keys or entry.folder.name.startswith(tuple(keys))]
    total = gigabytes(sum(entry.size() for entry in found))
    if clear:
        for entry in found:
            shutil.rmtree(entry.folder)
        typer.echo(f"Entries cleared: {len(found)} ({total}).")
        return
    rows = []
    for entry in found:
        about = entry.manifest() or {}
        described = [str(about.get(name, "?")) for name in ("model", "corpus", "pooling", "storage")]
        rows.append([entry.folder.name, *described, ",".join(map(str, entry.layers())), gigabytes(entry.size())])
    if rows:
        show_table(["Key", "Model", "Corpus", "Pooling", "Storage", "Layers", "Size"], rows)
    typer.echo(f"{total} in {activations_root(cache)}")
