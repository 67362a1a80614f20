"""The preview: every difference between what the systems wrote and what raters see."""

from collections import Counter
from collections.abc import Iterator

from tabulate import tabulate

from vstory.study.blinding import Shown
from vstory.study.sampling import Sampled, Story

_HEADING = "Every change to the stories of this study. It names the systems: keep it from raters."


def preview(sequences: list[Sampled], shown: list[dict[str, Shown]]) -> str:
    entries = []
    changed: Counter[str] = Counter()
    filled: Counter[str] = Counter()
    for sampled, stories in zip(sequences, shown, strict=True):
        for system, story in stories.items():
            if lines := list(_changes(sampled.stories[system], story)):
                entries.append("\n".join([f"{system}, sequence {sampled.sequence.id}", *lines]))
                changed[system] += 1
                filled[system] += len(story.names)
    summary = tabulate(
        [[system, len(shown), changed[system], filled[system]] for system in shown[0]],
        ["system", "stories", "changed", "names filled in"],
        disable_numparse=[0],
    )
    text = "\n\n".join([_HEADING, summary, *entries]) + "\n"
    return text.encode(errors="backslashreplace").decode()  # a model may stop in mid-emoji


def _changes(written: Story, shown: Shown) -> Iterator[str]:
    if shown.names:
        yield "  names:   " + ", ".join(f"{old} = {new}" for old, new in shown.names.items())
    for before, after in zip(written.passages, shown.passages, strict=True):
        if before != after:
            yield f"  written: {before}"
            yield f"  shown:   {after}"
