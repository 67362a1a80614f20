"""What raters are asked. The names of kinds, questions and votes are part of the stored formats."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["pairwise", "errors"]

VOTES = {"A": 1, "tie": 0, "B": -1}
TITLES: dict[Kind, str] = {
    "pairwise": "Which story is better?",
    "errors": "Who does the story mention?",
}


@dataclass(frozen=True)
class Question:
    name: str
    title: str
    meaning: str


QUESTIONS: dict[Kind, tuple[Question, ...]] = {
    "pairwise": (
        Question("relevance", "Relevance", "Which story keeps closer to what the pictures show?"),
        Question("coherence", "Coherence", "Which hangs together better, from part to part?"),
        Question("expressiveness", "Expressiveness", "Which is told in richer, livelier language?"),
    ),
    "errors": (
        Question("too_few", "Too few", "A character is in the picture, but goes unmentioned."),
        Question("too_many", "Too many", "The text mentions a character who is not there."),
        Question(
            "wrong",
            "Wrong",
            "The number of characters is right, but a name or pronoun points to the wrong one.",
        ),
    ),
}


def question_names(kind: Kind) -> list[str]:
    return [question.name for question in QUESTIONS[kind]]
