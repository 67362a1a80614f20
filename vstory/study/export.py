"""Every answer of a study as a CSV row, with the systems named."""

from collections.abc import Iterator
from typing import Any

from vstory.study.findings import Row
from vstory.study.key import Item, Key
from vstory.study.printing import csv_text
from vstory.study.questions import Kind, question_names
from vstory.study.ratings import Rater

_OF_KIND: dict[Kind, list[str]] = {
    "pairwise": ["system_a", "system_b", "question", "answer", "winner"],
    "errors": ["system", "question", "answer", "marked", "passages", "finished"],
}


def answers_csv(key: Key, raters: list[Rater]) -> str:
    columns = ["rater", "batch", "item", "sequence", "source", *_OF_KIND[key.kind]]
    rows = [row for rater in raters for row in _rows(key, rater)]
    return csv_text([*columns, "aligned", "seconds", "checks_failed", "consent"], rows)


def _rows(key: Key, rater: Rater) -> Iterator[Row]:
    for number, item in key.items.items():
        if (saved := rater.batches.get(item.batch)) is None:
            continue
        given = saved.ratings.get(number, {})
        for question in (name for name in question_names(key.kind) if name in given):
            yield {
                "rater": rater.name,
                "batch": item.batch,
                "item": int(number),
                "sequence": item.sequence,
                "source": item.source,
                "question": question,
                **_answer(item, given[question], finished=number not in saved.unfinished),
                "aligned": "" if item.aligned is None else int(item.aligned),
                "seconds": saved.seconds.get(number, ""),
                "checks_failed": rater.checks.count(False),
                "consent": saved.consent or "",
            }


def _answer(item: Item, answer: Any, finished: bool) -> Row:
    if isinstance(answer, str):
        a, b = item.systems
        winner = {"A": a, "B": b}.get(answer, "")
        return {"system_a": a, "system_b": b, "answer": answer, "winner": winner}
    row: Row = {"system": item.systems[0], "answer": len(answer), "passages": item.passages}
    return row | {"marked": " ".join(map(str, answer)), "finished": int(finished)}
