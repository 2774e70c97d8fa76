"""The report's figures."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np
from matplotlib.figure import Figure

from unprobe.report.drawing import STYLES, Chart, by_layer, heat_map, panels, shared_legend
from unprobe.report.run import Run, method_title
from unprobe.report.tables import conditions, worst_tags
from unprobe.study.plan import describe


def charts(run: Run) -> Iterator[Chart]:
    if run.focus is not None:
        for draw in (_accuracy_by_layer, _matrix, _directions, _angles, _tags):
            yield from draw(run)
    yield from _amnesic(run)
    yield from _recovery(run)


def _accuracy_by_layer(run: Run) -> Iterator[Chart]:
    pairs = list(permutations(run.tasks, 2)) or [(run.tasks[0], run.tasks[0])]
    figure, grid = panels(len(pairs))
    for axes, (erased, task) in zip(grid, pairs, strict=True):
        original = run.rows("results", eraser="none", task=task)
        by_layer(axes, original, "accuracy", "Original", "none")
        for eraser in run.spec["erasers"]:
            where = {"eraser": eraser, "erased": erased, "task": task}
            rows = run.rows("results", keep="rest", **where)
            rows = rows[rows["given"].isna() | rows["given"].isin([task])]
            by_layer(axes, rows, "accuracy", method_title(eraser), eraser)
            if eraser == (run.exact or run.spec["erasers"][0]) and len(rows):
                controls = run.rows("verdicts", **where).drop_duplicates("layer")
                by_layer(axes, controls, "random", f"Random, rank of {method_title(eraser)}", "random")
        if len(original):
            axes.axhline(100 * original["majority"].iloc[0], color="#777777", linestyle=":", label="Majority")
        axes.set(title=f"Probing {task} after erasing {erased}", ylabel="Test accuracy (%)", ylim=(0, 102))
    shared_legend(figure)
    yield Chart("accuracy_by_layer", "Accuracy by layer, with 95% intervals over test sentences.", figure)


def _matrix(run: Run) -> Iterator[Chart]:
    titles, values = [], []
    for title, where in conditions(run):
        found = [run.rows("results", layer=run.focus, task=task, **where) for task in run.tasks]
        if any(len(rows) for rows in found):
            rank = max(rows["directions_removed"].max() for rows in found if len(rows))
            titles.append(f"{title} ({rank})")
            values.append([100 * rows["accuracy"].mean() if len(rows) else np.nan for rows in found])
    figure = Figure(figsize=(5 + 0.8 * len(run.tasks), 0.9 + 0.24 * len(titles)), layout="constrained")
    axes = figure.add_subplot()
    heat_map(axes, np.array(values), titles, run.tasks, digits=1)
    axes.xaxis.tick_top()
    axes.set_title("Probed task")
    for label in axes.get_yticklabels():
        label.set_fontweight("normal" if label.get_text().startswith("...") else "bold")
    caption = f"Test accuracy (%) at layer {run.focus}, by what was erased and what is probed. Directions in brackets."
    yield Chart("erased_by_probed", caption, figure)


def _directions(run: Run) -> Iterator[Chart]:
    tasks = [task for task in run.tasks if len(run.rows("inlp_path", erased=task, layer=run.focus))]
    if not tasks:
        return
    figure, grid = panels(len(tasks))
    for axes, task in zip(grid, tasks, strict=True):
        for layer, path in run.rows("inlp_path", erased=task).groupby("layer"):
            ranks, accuracy = path["rank"].to_numpy(float), 100 * path["dev_accuracy"].to_numpy(float)
            if layer == run.focus:
                axes.plot(ranks, accuracy, label=f"INLP, layer {run.focus}", **STYLES["inlp"])
            else:
                axes.plot(ranks, accuracy, label="INLP, other layers", color=STYLES["inlp"]["color"], alpha=0.15)
        for eraser, label in (("leace", "LEACE"), ("random", "Random directions")):
            rows = run.rows("results", layer=run.focus, eraser=eraser, erased=task, task=task, keep="rest")
            if len(rows):
                points = rows["directions_removed"].to_numpy(float), 100 * rows["dev_accuracy"].to_numpy(float)
                axes.plot(
                    *points, label=label, color=STYLES[eraser]["color"], marker=STYLES[eraser]["marker"], ls="", ms=8
                )
        axes.set(title=f"Erasing and probing {task}", xlabel="Directions removed", ylabel="Dev accuracy (%)")
        axes.set(ylim=(0, 102), xlim=(0, 1.02 * run.record["width"]))
    shared_legend(figure)
    yield Chart("inlp_path", f"Accuracy against directions removed, of {run.record['width']}.", figure)


def _angles(run: Run) -> Iterator[Chart]:
    rows = run.rows("angles", layer=run.focus)
    if rows.empty:
        return
    pairs = list(rows.groupby(["first", "second"], sort=False))
    figure, grid = panels(len(pairs), height=2.8)
    for axes, ((first, second), pair) in zip(grid, pairs, strict=True):
        for column, label, style in (
            ("degrees", "True labels", "leace"),
            ("shuffled_degrees", "One shuffled", "random"),
        ):
            axes.plot(
                pair["index"].to_numpy(float),
                pair[column].to_numpy(float, na_value=np.nan),
                label=label,
                **STYLES[style],
            )
        axes.set(title=f"Between {first} and {second}", xlabel="Angle, smallest first", ylabel="Degrees", ylim=(0, 92))
    shared_legend(figure)
    caption = f"Principal angles between the whitened subspaces at layer {run.focus}. Zero is a shared direction."
    yield Chart("principal_angles", caption, figure)


def _tags(run: Run) -> Iterator[Chart]:
    worst = worst_tags(run)
    groups = list(dict.fromkeys((describe(row), row["task"]) for row in worst))
    if not groups:
        return
    figure, grid = panels(len(groups))
    for axes, (erasure, task) in zip(grid, groups, strict=True):
        rows = [row for row in worst if (describe(row), row["task"]) == (erasure, task)][::-1]
        before, after = ([100 * row[column] for row in rows] for column in ("recall_before", "recall_after"))
        places = range(len(rows))
        axes.hlines(places, after, before, color="#bbbbbb")
        axes.plot(before, places, label="Before", linestyle="", **STYLES["none"])
        axes.plot(after, places, label="After", linestyle="", **STYLES["leace"])
        names = [row["tag"] if len(row["tag"]) <= 32 else row["tag"][:31] + "…" for row in rows]
        axes.set_yticks(places, [f"{name} ({row['count']})" for name, row in zip(names, rows, strict=True)])
        axes.set(title=f"Tags of {task} after {erasure}", xlabel="Recall (%)", xlim=(-3, 103))
    shared_legend(figure)
    yield Chart("worst_tags", f"The tags that suffer most at layer {run.focus}. Test counts in brackets.", figure)


def _amnesic(run: Run) -> Iterator[Chart]:
    rows = run.rows("amnesic")
    if rows.empty:
        return
    sweeps = list(rows[rows["layer"] >= 0].groupby(["erasure", "task"], sort=False))
    figure, grid = panels(len(sweeps), height=2.8)
    for axes, ((erasure, task), sweep) in zip(grid, sweeps, strict=True):
        by_layer(axes, sweep, "added_loss", "Erased", "leace", scale=1)
        by_layer(axes, sweep, "restored_added_loss", "Gold tag restored", "restored", scale=1)
        by_layer(axes, sweep, "random_added_loss", "Random, same rank", "random", scale=1)
        axes.set(title=f"{erasure}, {task}", xlabel="Layer erased", ylabel="Added loss (nats a piece)")
    shared_legend(figure)
    yield Chart("amnesic", "What erasure inside the model does to its predictions, with paired 95% intervals.", figure)


def _recovery(run: Run) -> Iterator[Chart]:
    maps = [(erasure, task) for erasure in run.erasures("recovery") for task in run.amnesic_tasks]
    if not maps:
        return
    figure, grid = panels(len(maps), height=3.8)
    for axes, (erasure, task) in zip(grid, maps, strict=True):
        cells = run.records("recovery", task=task, **erasure)
        layers = sorted({cell["probed_layer"] for cell in cells})
        values = np.full((len(layers) + 1, len(layers)), np.nan)
        for cell in cells:
            values[[None, *layers].index(cell["layer"]), layers.index(cell["probed_layer"])] = 100 * cell["accuracy"]
        heat_map(axes, values, ["none", *map(str, layers)], list(map(str, layers)), 0, size=min(9, 90 // len(layers)))
        axes.set(title=f"Probing {task} after {describe(erasure)}", xlabel="Layer probed", ylabel="Layer erased")
    yield Chart("recovery", "How each concept comes back above an erasure: test accuracy (%) on word pieces.", figure)
