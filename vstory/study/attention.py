"""Attention checks: screens that look like any other, but where a passage dictates the answer."""

from dataclasses import replace
from typing import Any

from vstory.study.key import Check
from vstory.study.page import Screen
from vstory.study.questions import QUESTIONS, VOTES, Kind
from vstory.study.shuffling import chance

_OPENING = "This is an attention check."


def attention_check(screen: Screen, kind: Kind, batch: int) -> tuple[Check, Screen]:
    """A copy of `screen` with the instruction at the end of one passage."""
    questions, stories = QUESTIONS[kind], [list(story) for story in screen.stories]
    row = chance.randrange(len(screen.pictures))
    expected: dict[str, str | list[int]]
    if kind == "pairwise":
        # Three different votes, so that nobody passes by always giving the same one.
        votes = dict(zip(questions, chance.sample(list(VOTES), len(questions)), strict=True))
        expected = {question.name: vote for question, vote in votes.items()}
        order = "Choose " + ", ".join(f"{v.title()} for {q.title}" for q, v in votes.items())
    else:
        error = chance.choice(questions)
        expected = {question.name: [row + 1] if question is error else [] for question in questions}
        order = f"For picture {row + 1}, mark “{error.title}” and nothing else"
    chance.choice(stories)[row if screen.aligned else 0] += f" {_OPENING} {order}."
    check = Check(passages=len(screen.pictures), batch=batch, expected=expected)
    return check, replace(screen, stories=stories, is_check=True)


def is_passed(check: Check, given: dict[str, Any]) -> bool:
    """Whether the rater did as asked. Marks on the story's other passages don't matter."""
    rows = {row for marks in check.expected.values() if isinstance(marks, list) for row in marks}
    if rows:
        given = {name: [row for row in marks if row in rows] for name, marks in given.items()}
    return given == check.expected
