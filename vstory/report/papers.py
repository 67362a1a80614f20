"""The papers' tables of scores, with the published figures beside the measured ones."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from vstory.core.files import write_text
from vstory.metrics import controls
from vstory.metrics.significance import Estimate
from vstory.report.tables import Table, as_latex, as_markdown, with_flags

MEAN_BLEU = "mean_bleu"

_VCL = "Hong et al., Visual Coherence Loss"
_ON_VWP = (
    "The published figures are on VWP's test split, whose stories and labels are not public. "
    "They are not results of this run, and don't compare with it directly."
)


@dataclass(frozen=True)
class Published:
    title: str
    headings: dict[str, str]  # by metric
    rows: dict[str, tuple[float, ...]]  # by run, in the order of the headings
    note: str
    controls: dict[str, tuple[float, ...]] = field(default_factory=dict)


TABLES = (
    Published(
        f"{_VCL}, Table 1: the baselines",
        {"cm": "CM"},
        {"seq2seq": (68.03,), "seq2seq_obj": (67.41,), "tapm": (67.33,), "tapm_obj": (67.99,)},
        f"{_ON_VWP} Its lower bound is given as {controls.SHUFFLED}, and can't be reproduced.",
        {controls.HUMAN: (73.65,), controls.SHUFFLED: (32.04,)},
    ),
    Published(
        f"{_VCL}, Table 2: all models",
        {"cm": "CM", **{f"bleu_{n}": f"B-{n}" for n in (1, 2, 3, 4)}}
        | {"meteor": "M", "rouge_l": "R-L", "cider": "C"},
        {
            "seq2seq": (68.03, 38.65, 20.28, 9.78, 4.68, 31.64, 24.24, 1.66),
            "seq2seq_obj": (67.41, 40.65, 21.35, 10.20, 4.87, 31.69, 24.05, 1.85),
            "tapm": (67.33, 39.85, 21.70, 10.72, 5.19, 32.38, 25.09, 1.48),
            "tapm_obj": (67.99, 40.86, 22.13, 10.83, 5.25, 32.34, 24.91, 1.82),
            "vcl": (70.13, 46.83, 25.40, 12.41, 5.84, 33.40, 24.78, 3.55),
            "oracle": (74.00, 48.23, 26.26, 12.69, 6.01, 33.23, 24.94, 4.26),
        },
        _ON_VWP,
    ),
    Published(
        f"{_VCL}, Table 5: character features",
        {"cm": "CM", MEAN_BLEU: "B", "meteor": "M", "rouge_l": "R-L", "cider": "C"},
        {
            "vcl": (70.12, 22.66, 32.90, 24.88, 4.19),
            "vcl_body": (70.11, 22.16, 32.92, 24.64, 3.65),
            "vcl_insightface": (71.52, 21.34, 32.86, 24.36, 2.48),
        },
        f"{_ON_VWP} B is the mean of BLEU-1 to 4. The paper's Tables 2 and 5 come from different "
        "runs of vcl.",
    ),
    Published(
        "Su et al., BERT-hLSTMs, Table 1",
        {"bleu_3": "BLEU-3", "cider": "CIDEr"},
        {
            "enc_dec": (19.58, 4.65),
            "enc_attn_dec": (19.73, 4.96),
            "hlstm": (21.67, 7.98),
            "bert_hlstm": (23.00, 8.37),
        },
        "The published figures are on 2,300 of VIST's test stories that the paper doesn't name. "
        "They are not results of this run, and don't compare with it directly. The paper says "
        "only BLEU; its figures are in the range of BLEU-3.",
    ),
)


def paper_tables(results: Table) -> dict[str, Table]:
    """Each table that has any of the runs, by its title."""
    return {
        paper.title: _beside(paper, results)
        for paper in TABLES
        if paper.rows.keys() & results.rows.keys()
    }


def write_paper_tables(folder: Path, results: Table) -> None:
    tables = paper_tables(results)
    markdown = (f"## {title}\n\n{as_markdown(table)}" for title, table in tables.items())
    write_text(folder / "papers.md", "\n".join(["# The papers' tables\n", *markdown]))
    write_text(folder / "papers.tex", "\n".join(f"% {t}\n{as_latex(x)}" for t, x in tables.items()))


def _beside(paper: Published, results: Table) -> Table:
    rows = {}
    for run, figures in (paper.rows | paper.controls).items():
        rows[run] = results.rows.get(run, {})
        rows[f"{run}, as published"] = {
            metric: Estimate(figure, None, None, None)
            for metric, figure in zip(paper.headings, figures, strict=True)
        }
    for control in (controls.HUMAN, *controls.FLOORS):
        if paper.headings.keys() & results.rows.get(control, {}).keys():
            rows.setdefault(control, results.rows[control])
    headings = with_flags(paper.headings, results.flagged)
    return replace(results, headings=headings, rows=rows, notes=[paper.note, *results.notes])
