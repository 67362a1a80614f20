"""How far raters agree. Each statistic takes their answers to the same items, in one order."""

from collections import Counter
from collections.abc import Sequence
from statistics import correlation

Answers = Sequence[int]


class UndefinedError(Exception):
    """Says why a statistic has no value."""


def cohen_kappa(first: Answers, second: Answers) -> float:
    _require_variety([first, second])
    observed = sum(a == b for a, b in zip(first, second, strict=True)) / len(first)
    chance = sum(n * second.count(answer) for answer, n in Counter(first).items()) / len(first) ** 2
    return (observed - chance) / (1 - chance)


def fleiss_kappa(raters: Sequence[Answers]) -> float:
    _require_variety(raters)
    votes = len(raters) * len(raters[0])
    agreeing = sum(
        n * (n - 1) for item in zip(*raters, strict=True) for n in Counter(item).values()
    )
    observed = agreeing / (votes * (len(raters) - 1))
    totals = Counter(answer for answers in raters for answer in answers)
    chance = sum((n / votes) ** 2 for n in totals.values())
    return (observed - chance) / (1 - chance)


def pearson_r(first: Answers, second: Answers) -> float:
    _require_variety([first, second])
    if len(set(first)) == 1 or len(set(second)) == 1:
        raise UndefinedError("one rater's answer never varies")
    return correlation(first, second)


def _require_variety(raters: Sequence[Answers]) -> None:
    if len(raters[0]) < 2:
        raise UndefinedError("the raters have fewer than two items in common")
    if len({answer for answers in raters for answer in answers}) == 1:
        raise UndefinedError("every answer is the same")
