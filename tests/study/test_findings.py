import csv
import io
import json
from itertools import combinations

import numpy as np
import pytest
from nltk.metrics import AnnotationTask, binary_distance, interval_distance
from scipy import stats
from statsmodels.stats import inter_rater

from tests.study.studies import findings_of, made_up_key, marks, votes
from vstory.study.printing import FORMATS, as_json_text
from vstory.study.stats import interval, mean_of

FOR_OURS = ["A", "B"] * 4


@pytest.mark.parametrize("kind", ["pairwise", "errors"])
@pytest.mark.parametrize("raters", [2, 4])
def test_agreement_matches_nltk_statsmodels_and_scipy(tmp_path, kind, raters):
    rng = np.random.default_rng(raters)
    shape = (raters, 40)
    codes = np.where(rng.random(shape) < 0.6, rng.integers(0, 3, 40), rng.integers(0, 3, shape))
    answers = [list(row[: 40 - 3 * n]) for n, row in enumerate(codes)]  # later raters stop early

    def ratings(row):
        if kind == "pairwise":
            return votes(*(["B", "tie", "A"][code] for code in row))
        return {str(n): marks(range(1, code + 1)) for n, code in enumerate(row, start=1)}

    key = made_up_key(kind, 40 if kind == "pairwise" else 20)
    found = findings_of(tmp_path, key, {f"r{n}": ratings(row) for n, row in enumerate(answers)})
    pairs = [(one[: len(other)], other) for one, other in combinations(answers, 2)]
    cohen = [inter_rater.cohens_kappa(stats.contingency.crosstab(*p).count).kappa for p in pairs]
    row, shared = found.tables["agreement"][0], [len(other) for _, other in pairs]
    triples = [(r, n, int(code)) for r, given in enumerate(answers) for n, code in enumerate(given)]
    distance = binary_distance if kind == "pairwise" else interval_distance
    assert row["krippendorff_alpha"] == pytest.approx(AnnotationTask(triples, distance).alpha())
    assert (
        row["krippendorff_alpha_low"] < row["krippendorff_alpha"] < row["krippendorff_alpha_high"]
    )
    assert row["cohen_kappa"] == pytest.approx(np.average(cohen, weights=shared))
    pearson = [stats.pearsonr(*pair)[0] for pair in pairs]
    assert row["pearson_r"] == pytest.approx(np.average(pearson, weights=shared))
    each = [pair["cohen_kappa"] for pair in found.tables["rater_pairs"][: len(pairs)]]
    assert each == pytest.approx(cohen)


def test_a_rater_who_quits_hardly_moves_the_agreement(tmp_path):
    rng = np.random.default_rng(0)
    codes = np.where(
        rng.random((3, 40)) < 0.65, rng.integers(0, 3, 40), rng.integers(0, 3, (3, 40))
    )
    ratings = {f"r{n}": votes(*np.array(["B", "tie", "A"])[row]) for n, row in enumerate(codes)}
    contrary = {"quitter": votes(*np.array(["A", "B", "tie"])[codes[0, :2]])}
    before, after = (
        findings_of(tmp_path, made_up_key(sequences=40), raters).tables["agreement"][0]
        for raters in (ratings, ratings | contrary)
    )
    table = inter_rater.aggregate_raters(codes.T)[0]
    assert before["fleiss_kappa"] == pytest.approx(inter_rater.fleiss_kappa(table))
    assert (after["raters"], after["items"]) == (4, 40)
    for name in ("krippendorff_alpha", "fleiss_kappa", "cohen_kappa"):
        assert 0 < before[name] - after[name] < 0.06


def test_an_interval_is_students_and_counts_a_film_once():
    values = np.random.default_rng(0).normal(size=30)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert interval(mean_of(values), range(30)) == pytest.approx(expected, abs=0.03)
    assert interval(mean_of(values.repeat(4)), np.arange(30).repeat(4)) == pytest.approx(
        interval(mean_of(values), range(30))
    )


def test_win_rates_undo_the_sides_and_weigh_sequences_equally(tmp_path):
    ratings = {"r1": votes("A", "B", "tie", "A"), "r2": votes("B")}
    found = findings_of(tmp_path, made_up_key(), ratings)
    row = found.tables["wins"][0]
    assert (row["system"], row["sequences"], row["votes"]) == ("ours", 4, 5)
    assert (row["win"], row["tie"], row["loss"]) == (37.5, 25, 37.5)
    assert row["p"] == 1
    assert "r2 (1 of 8 items)" in found.notes[0]


def test_more_raters_are_not_more_sequences(tmp_path):
    choices = votes(*FOR_OURS[:6], "B", "A")
    one, nine = (
        findings_of(tmp_path, made_up_key(), {f"r{n}": choices for n in range(raters)})
        for raters in (1, 9)
    )
    for column in ("p", "win_low", "win_high"):
        assert one.tables["wins"][0][column] == nine.tables["wins"][0][column]
    assert one.tables["wins"][0]["p"] == pytest.approx(stats.binomtest(6, 8).pvalue, abs=0.02)


def test_sequences_of_one_film_count_as_one(tmp_path):
    eight, two, one = (
        findings_of(tmp_path, made_up_key(films=films), {"r1": votes(*FOR_OURS)})
        for films in (8, 2, 1)
    )
    assert eight.tables["wins"][0]["p"] < 0.02
    assert two.tables["wins"][0]["p"] == pytest.approx(0.5, abs=0.02)
    assert "win_low" not in two.tables["wins"][0] | eight.tables["wins"][0]  # too few; all alike
    assert "p" not in one.tables["wins"][0]
    assert "can't reach 0.05" in two.notes[0]
    assert "one film or album" in one.notes[0]


def test_errors_are_averaged_over_raters_and_summed_over_stories(tmp_path):
    ratings = {
        "r1": {"1": marks([1, 2], wrong=[3]), "2": marks(), "3": marks([1])},
        "r2": {"1": marks([1]), "2": marks(too_many=[2])},
    }
    found = findings_of(tmp_path, made_up_key("errors"), ratings)
    columns = ["system", "sequences", "too_few", "too_many", "wrong", "total", "per_story"]
    assert [[row[column] for column in columns] for row in found.tables["errors"]] == [
        ["ours", 2, 2.5, 0, 0.5, 3, 1.5],
        ["theirs", 1, 0, 0.5, 0, 0.5, 0.5],
    ]
    assert found.tables["differences"][-1]["difference"] == 1.5
    assert any("unequal numbers" in note for note in found.notes)


@pytest.mark.parametrize(
    ("kind", "ratings", "reason"),
    [
        ("pairwise", {"r1": votes("A", "B"), "r2": {}}, "takes two raters"),
        ("pairwise", {"r1": votes("A", "A"), "r2": votes("A", "A")}, "every answer is the same"),
        ("pairwise", {"r1": votes("A", "A"), "r2": votes("A", "B")}, "never varies"),
        ("pairwise", {"r1": votes("A"), "r2": {"2": {"relevance": "B"}}}, "fewer than two items"),
        ("pairwise", {"r1": {"1": {"relevance": "B"}}}, "nobody voted"),
        ("errors", {"r1": {"1": marks()}}, "no story is rated: theirs"),
    ],
)
def test_what_is_undefined_is_left_out_with_the_reason(tmp_path, kind, ratings, reason):
    found = findings_of(tmp_path, made_up_key(kind), ratings)
    assert any(reason in note for note in json.loads(as_json_text(found))["notes"])
    assert all("pearson_r" not in row for row in found.tables["agreement"])
    assert all("nan" not in printed(found).lower() for printed in FORMATS.values())


def test_the_caption_names_the_test_that_is_run(tmp_path):
    found = findings_of(tmp_path, made_up_key(), {"r1": votes("A", "B")})
    assert "a paired randomisation test" in FORMATS["markdown"](found)


def test_names_stay_text_in_every_format(tmp_path):
    key = made_up_key(systems=("=cmd()", "_&%\n<script>"))
    found = findings_of(
        tmp_path, key, {"@r1": votes("A", "B"), "</script>|r2\x1b": votes("A", "A")}
    )
    rows = list(csv.DictReader(io.StringIO(FORMATS["csv"](found))))
    assert (rows[0]["system"], rows[0]["against"], rows[0]["win"]) == (
        "'=cmd()",
        "_&% <script>",
        "75.0",
    )
    assert rows[-1]["rater"] == "'@r1"
    assert r"& \_\&\% \ensuremath{<}script\ensuremath{>} &" in FORMATS["latex"](found)
    assert r"\ensuremath{>}\textbar{}r2" in FORMATS["latex"](found)
    assert r"| &lt;/script&gt;\|r2" in FORMATS["markdown"](found)
    assert "\x1b" not in FORMATS["text"](found)
