"""The scorer: its agreement with published figures, and its tests' calibration."""

from typing import Any

from benchmarks import calibration, mentions
from benchmarks.workload import DATA, Workload
from vstory.core.reading import read_json
from vstory.metrics import score
from vstory.metrics.reference_free import non_redundancy
from vstory.scoring.scores import Scores

TRIALS = 2000


def published_errors(scores: Scores) -> dict[str, float]:
    published = read_json(DATA / "scores/expected.json")
    stories = read_json(DATA / "scores/rovist.json")
    errors = [abs(non_redundancy(s["text"])[0] - s["non_redundancy"]) for s in stories]
    return {
        "largest_of_the_seven_scores": max(
            abs(scores.systems[run][metric.lower()] - 100 * value)
            for run, entry in published.items()
            for metric, value in entry["scores"].items()
        ),
        "mean_of_non_redundancy": sum(errors) / len(errors),
    }


def measure(_: Workload) -> dict[str, Any]:
    files = {
        run: DATA / "scores" / e["predictions"]
        for run, e in read_json(DATA / "scores/expected.json").items()
    }
    arel = score(files, DATA / "scores/vist_test_references.json")
    return {
        "error_against_published": published_errors(arel),
        "false_rejections": {
            "arel_systems_mixed": calibration.rejection_rates_on(arel, TRIALS),
            **calibration.simulated(2 * TRIALS),
        },
        "agreement_with_chains": {
            f"plurals:{plurals}": mentions.agreement(DATA / "vwp", plurals)
            for plurals in (True, False)
        },
        "cm_of_vwp_stories": {
            f"chains:{chains}|people:{people}|plurals:{plurals}": mentions.own_stories_cm(
                DATA / "vwp", chains, people, plurals
            )
            for chains in (True, False)
            for people, plurals in (("listed", False), ("listed", True), ("all", True))
        },
    }
