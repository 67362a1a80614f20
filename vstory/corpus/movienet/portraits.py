"""Linking a sequence's portraits to actors. VWP cut its portraits along MovieNet's boxes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import PIL.Image
from scipy.optimize import linear_sum_assignment

# Both were chosen on every second film of the test data; see benchmarks/movienet.py.
SAME_CROP = 0.9  # the least correlation of a portrait with the box that it was cut from
SAME_COLOURS = 0.6  # the least overlap of the colours of two pictures of one actor


@dataclass(frozen=True)
class Crop:
    """A picture of one person, reduced to what is compared."""

    pattern: np.ndarray  # 16 x 16 grey levels, centred and of length 1
    colours: np.ndarray  # the square root of a colour histogram

    @classmethod
    def of(cls, image: PIL.Image.Image) -> Self:
        grey = np.asarray(image.convert("L").resize((16, 16), PIL.Image.Resampling.BOX), float)
        pattern = grey.ravel() - grey.mean()
        middle = (image.width / 5, 0, image.width * 4 / 5, image.height)  # less of the background
        pixels = np.asarray(image.resize((24, 40), box=middle)).reshape(-1, 3)
        # Films are dark, so the bins are narrower there.
        counts, _ = np.histogramdd(np.sqrt(pixels / 255), bins=8, range=[(0, 1)] * 3)
        return cls(pattern / (np.linalg.norm(pattern) or 1), np.sqrt(counts.ravel() / len(pixels)))


def link_by_crop(portraits: Mapping[str, Crop], actors: Mapping[str, list[Crop]]) -> dict[str, str]:
    """Each character whose portrait is one of the actors' boxes, with that actor."""
    return _assign(portraits, actors, "pattern", SAME_CROP)


def link_by_colour(
    portraits: Mapping[str, Crop], actors: Mapping[str, list[Crop]]
) -> dict[str, str]:
    """Each character whose portrait has an actor's colours. It holds within one scene only."""
    return _assign(portraits, actors, "colours", SAME_COLOURS)


def _assign(
    portraits: Mapping[str, Crop], actors: Mapping[str, list[Crop]], cue: str, least: float
) -> dict[str, str]:
    """The best one-to-one assignment, by each actor's most similar box."""
    if not portraits or not actors:
        return {}
    wanted = np.array([getattr(crop, cue) for crop in portraits.values()])
    similarity = np.array(
        [(wanted @ np.array([getattr(c, cue) for c in own]).T).max(1) for own in actors.values()]
    ).T
    pairs = zip(*linear_sum_assignment((similarity - least).clip(0), maximize=True), strict=True)
    return {list(portraits)[p]: list(actors)[a] for p, a in pairs if similarity[p, a] > least}
