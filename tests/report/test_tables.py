import csv
import io
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from vstory.metrics.base import Metric
from vstory.scoring.significance import Bootstrap, Difference, Estimate, Summary
from vstory.scoring.tables import Table, as_csv, as_latex, as_markdown, as_text, explained

ROWS = {
    "=cmd()": {"cider": Estimate(12.345, 10, 15, 0.5)},
    "<script>|a_&%\n$\\x": {
        "cider": Estimate(7, None, None, None),
        "cm": Estimate(70, 60, 80, None),
    },
}
TABLE = Table(
    {"cider": "CIDEr", "cm": "CM"},
    ROWS,
    "protocol:vist|refs:5",
    ["a note\n\\end{document}"],
    intervals=True,
    marked={("=cmd()", "cider"): "wc"},
    differences={"=cmd()": {"cider": Difference(5, 0.0004)}},
)


def test_text_shows_value_spread_mark_interval_and_p():
    lines = [line.split() for line in as_text(TABLE).splitlines()]
    assert lines[2:5] == [
        ["=cmd()", "12.35", "±", "0.50***†wc", "-"],
        ["95%", "interval", "10.0..15.0"],
        ["p", "<0.001"],
    ]
    assert lines[-1] == ["Signature:", "protocol:vist|refs:5"]


def test_csv_holds_numbers_and_no_formula():
    first, second = csv.DictReader(io.StringIO(as_csv(TABLE)))
    assert (first["system"], first["cider"], first["cider_p"], first["cm"]) == (
        "'=cmd()",
        "12.345",
        "0.0004",
        "",
    )
    assert (first["not_above_controls"], second["cm_low"], second["signature"]) == (
        "cider",
        "60",
        TABLE.signature,
    )


def test_markdown_keeps_names_as_text():
    assert r"| &lt;script&gt;\|a\_&amp;% \$\\x | 7.00 | 70.00 [60.0, 80.0] |" in as_markdown(TABLE)


def test_latex_keeps_names_as_text():
    latex = as_latex(TABLE)
    assert r"\textless{}script\textgreater{}\textbar{}a\_\&\% \$\textbackslash{}x & 7.00" in latex
    assert "% a note \\end{document}\n" in latex


def test_the_best_is_bold_and_the_marks_and_interval_share_its_cell():
    table = replace(TABLE, ranked=list(ROWS), labels={"=cmd()": "Ours"})
    assert r"| Ours | **12.35 ± 0.50**\*\*\*†wc [10.0, 15.0] | - |" in as_markdown(table)
    cell = r"\textbf{12.35 $\pm$ 0.50}$^{***\dagger\mathrm{wc}}$ {\scriptsize [10.0, 15.0]}"
    assert f"Ours & {cell} & -" in as_latex(table)
    lower = replace(table, metrics={"cider": Metric("", "", lower_is_better=True)})
    assert "| **7.00** | 70.00 [" in as_markdown(lower)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles(tmp_path):
    pairs = [["system", "minus (p)", "CIDEr"], ["[a]", "*b", "-1.00 (<0.001)"]]
    table = replace(TABLE, ranked=["=cmd()"], pairs=pairs)
    both = as_latex(table) + as_latex(replace(table, caption="100% of #1 & ‡"))
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{both}\\end{{document}}\n")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_metrics_name_is_no_formula_in_the_csv():
    table = Table({"=1+2": "=1+2"}, {"a": {"=1+2": Estimate(-1, None, None, None)}}, "s")
    assert as_csv(table) == "system,'=1+2,signature\na,-1,s\n"


@pytest.mark.parametrize("values", [(0.1 + 0.2, 0.3), (0.3, 0.1 + 0.2)])
def test_a_tie_with_a_control_is_flagged_however_it_is_rounded(values):
    names = ("control_human", "control_constant")
    rows = {name: [{"m": np.array([[v, 1]])}] for name, v in zip(names, values, strict=True)}
    summary = Summary(rows, {"m": Metric("M", "m", scale=1)}, Bootstrap(["a"], 1))
    table = Table({"m": "M"}, summary.estimates, "s")
    assert explained(table, summary, {}, "vist").flagged == ["m"]
