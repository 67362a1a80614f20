"""A video's shots, and the middle frame of each."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import median_high
from typing import Any, NamedTuple

import av
import numpy as np
import PIL.Image
from scenedetect import AdaptiveDetector, ContentDetector, FrameTimecode
from tqdm import tqdm

from vstory.core.errors import InputError

_CURE = "Fetch it again, or convert it to MP4."
_THUMBNAIL = {"width": 48, "height": 27, "format": "bgr24", "interpolation": "AREA"}
_WEIGHTS = ContentDetector.Components(delta_hue=0, delta_sat=1, delta_lum=2)  # grey has no hue
_LEAST_CHANGE = 18  # between two frames of different shots, of 255
_WINDOW = 4  # a cut stands out from the changes of this many frames on either side
_SHORTEST_SHOT = 0.3  # seconds; anything shorter is a flash
_BLANK = 2  # the spread of a frame of one colour, such as the black between two scenes


class _Frame(NamedTuple):
    number: int
    start: float
    end: float
    pixels: np.ndarray
    brightness: float


@dataclass
class _Shot:
    frames: dict[int, tuple[float, float]] = field(default_factory=dict)  # time and brightness
    first: list[_Frame] = field(default_factory=list)
    last: deque[_Frame] = field(default_factory=lambda: deque(maxlen=2 * _WINDOW))

    def add(self, frame: _Frame) -> None:
        self.frames[frame.number] = frame.start, frame.brightness
        self.last.append(frame)
        if len(self.first) < 2 * _WINDOW:
            self.first.append(frame)

    def middle(self) -> tuple[int, float]:
        """The number and time of the frame nearest the middle that is in no flash or fade."""
        usual = median_high(brightness for _, brightness in self.frames.values())
        centre = list(self.frames)[len(self.frames) // 2]
        lit = (n for n, (_, level) in self.frames.items() if abs(level - usual) <= usual / 10)
        number = min(lit, key=lambda n: abs(n - centre))
        return number, self.frames[number][0]


@contextmanager
def _frames(path: Path) -> Iterator[Iterator[Any]]:
    """Open a video, to iterate over pairs of a frame and its stream."""
    if not path.stat().st_size:
        raise InputError(f"{path}: is no video, or is cut off (it is empty).", _CURE)
    try:
        # From the open file, and with no protocol, so that a playlist can't reach for others.
        with (
            path.open("rb") as file,
            av.open(
                file, "r", options={"protocol_whitelist": "none"}, metadata_errors="replace"
            ) as container,
        ):
            if not container.streams.video:
                raise InputError(f"{path}: has no picture.", "Give a video or images.")
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            yield ((frame, stream) for frame in container.decode(stream))
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: is no video, or is cut off or damaged ({error.strerror}).", _CURE
        ) from None


def find_shots(path: Path, max_megapixels: float, limit: int | None = None) -> dict[int, float]:
    """The number and the time of each shot's middle frame. Over `limit` shots are refused."""
    shots: list[_Shot] = []
    brief = None
    for shot in _split_at_cuts(_thumbnails(path, max_megapixels)):
        if shot.last[-1].end - shot.first[0].start < _SHORTEST_SHOT:
            brief = brief or shot
        elif shots and _continues(shots[-1], shot):
            shots[-1].frames |= shot.frames
            shots[-1].last = shot.last
        elif len(shots) == limit:
            raise InputError(
                f"{path}, at a frame per shot: has {len(shots) + 1} images, over the limit of "
                f"{limit}, after {shot.first[0].start:.0f} seconds.",
                "Give a shorter clip, or raise --max-images.",
            )
        else:
            shots.append(shot)
    if not (shots := shots or ([brief] if brief else [])):
        raise InputError(f"{path}: has no frame that shows anything.", _CURE)
    return dict(shot.middle() for shot in shots)


def _thumbnails(path: Path, max_megapixels: float) -> Iterator[_Frame]:
    """Every frame but the blank ones, at one contrast, so that a cut in the dark shows too."""
    held, origin, announced, step, longest = None, None, 0.0, 0.0, 0.0
    with _frames(path) as frames, tqdm(desc="find shots", unit="frame", disable=None) as progress:
        for number, (frame, stream) in enumerate(frames):
            if frame.width * frame.height > max_megapixels * 1e6:
                raise InputError(
                    f"{path}: its frames have over {max_megapixels:g} megapixels.",
                    "Scale it down, or raise --max-megapixels.",
                )
            time = number / float(stream.average_rate or 25) if frame.time is None else frame.time
            if origin is None:
                origin, announced, progress.total = time, _duration(stream), stream.frames or None
            time -= origin
            if held:  # a frame lasts until the next
                step, longest = time - held.start, max(longest, time - held.start)
                yield from _unless_blank(held._replace(end=time))
            pixels = frame.to_ndarray(**_THUMBNAIL)
            held = _Frame(number, time, time, pixels, float(pixels.mean()))
            progress.update()
    if held and held.number and held.start + longest < 0.9 * announced - 0.5:
        problem = f"{path}: is cut off after {held.start:.1f} of {announced:.1f} seconds."
        raise InputError(problem, _CURE)
    if held:
        yield from _unless_blank(held._replace(end=max(held.start + step, announced)))


def _unless_blank(frame: _Frame) -> Iterator[_Frame]:
    if frame.pixels.std((0, 1)).max() > _BLANK:
        levelled = (frame.pixels - frame.brightness) / frame.pixels.std() * 50 + 128
        yield frame._replace(pixels=levelled.clip(0, 255).astype(np.uint8))


def _split_at_cuts(frames: Iterator[_Frame]) -> Iterator[_Shot]:
    """A shot ends at a cut, or where blank frames were left out."""
    detector = AdaptiveDetector(
        min_scene_len=0, window_width=_WINDOW, min_content_val=_LEAST_CHANGE, weights=_WEIGHTS
    )
    shot, waiting = _Shot(), deque[_Frame]()  # the detector answers a window late
    for step, frame in enumerate(_with_stills_repeated(frames)):
        waiting.append(frame)
        is_cut = detector.process_frame(FrameTimecode(step, 25.0), frame.pixels)
        if len(waiting) > _WINDOW:
            judged = waiting.popleft()
            if shot.last and (is_cut or judged.number > shot.last[-1].number + 1):
                yield shot
                shot = _Shot()
            shot.add(judged)
    if shot.frames:
        yield shot


def _with_stills_repeated(frames: Iterator[_Frame]) -> Iterator[_Frame]:
    """Repeat slides and the two end frames: the detector needs a calm window around a cut."""
    frame = None
    for count, frame in enumerate(frames):
        is_still = not count or frame.end - frame.start >= _SHORTEST_SHOT
        yield from [frame] * (_WINDOW + 1 if is_still else 1)
    if frame:
        yield from [frame] * _WINDOW


def _continues(before: _Shot, after: _Shot) -> bool:
    """Whether two shots are one. Across a flash the picture may have moved on a little."""
    gap = after.first[0].start - before.last[-1].end
    steady = abs(before.last[-1].brightness / before.last[0].brightness - 1) < 0.2  # so no fade
    dims = after.first[0].brightness > 1.2 * after.first[-1].brightness
    flash = steady and (dims or 0 < gap < _SHORTEST_SHOT)
    for pair in product(before.last, after.first):
        detector = ContentDetector(_LEAST_CHANGE * (1.5 if flash else 1), 0, _WEIGHTS)
        if not any(detector.process_frame(FrameTimecode(0, 25.0), f.pixels) for f in pair):
            return True
    return False


def _duration(stream: Any) -> float:
    """The seconds of picture that the file announces, or 0. Its sound may be longer."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    tag = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
    return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3]) if tag else 0


def read_frames(path: Path, numbers: set[int]) -> Iterator[PIL.Image.Image]:
    """The frames of these numbers as a player shows them: upright, and with square pixels."""
    with _frames(path) as frames:
        for number, (frame, stream) in zip(range(max(numbers) + 1), frames, strict=False):
            if number in numbers:
                width = round(frame.width * (stream.sample_aspect_ratio or 1))
                image = frame.to_image().resize((width, frame.height))
                if matrix := frame.side_data.get("DISPLAYMATRIX"):
                    turn = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
                    if np.linalg.det(turn) < 0:  # a mirror; `rotation` gives the rest
                        image = image.transpose(PIL.Image.Transpose.FLIP_TOP_BOTTOM)
                yield image.rotate(frame.rotation, expand=True)
