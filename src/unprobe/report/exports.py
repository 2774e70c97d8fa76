"""Tables as CSV and LaTeX, in which users' text stays text."""

from typing import Any

import pandas as pd

from unprobe.report.content import Table

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*-"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", "'": r"\textquotesingle{}"}
    | {'"': r"\textquotedbl{}", "\n": " ", "\r": " "}
)


def not_a_formula(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell


def as_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text_columns = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    guarded = frame.assign(**{str(name): frame[name].map(not_a_formula) for name in text_columns})
    return guarded.to_csv(index=False, float_format="%.6g", lineterminator="\n")


def latex_text(text: str) -> str:
    return text.translate(_LATEX)


def as_latex(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(map(latex_text, cells)) + r" \\"

    lines = [
        r"% Needs \usepackage{booktabs} and \usepackage[T1]{fontenc}.",
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        *(r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule", r"\end{tabular}"),
    ]
    return "\n".join(lines) + "\n"
