from fractions import Fraction

import av
import numpy as np
import pytest

from tests.builders import smooth_picture, write_video
from vstory.core.errors import InputError
from vstory.core.video import find_shots, read_frames


def pan(seed, frames, speed=1):
    wide = np.asarray(smooth_picture(seed, (96 + frames * speed, 64)))
    return [wide[:, n * speed : n * speed + 96] for n in range(frames)]


def test_each_shot_gives_its_middle_frame(tmp_path):
    frames = [*pan(1, 20), *pan(2, 30, speed=4), *pan(3, 10)]
    video = write_video(tmp_path / "a.mp4", frames)
    assert find_shots(video, 200) == pytest.approx({10: 0.5, 35: 1.75, 55: 2.75})
    (middle,) = read_frames(video, {35})
    assert np.abs(np.asarray(middle, int) - frames[35]).mean() < 6


def test_a_flash_and_a_black_gap_are_no_shots(tmp_path):
    white, black = (np.full((64, 96, 3), level, np.uint8) for level in (255, 0))
    video = write_video(tmp_path / "a.mkv", [*pan(1, 20), white, *[black] * 15, *pan(2, 20)])
    assert list(find_shots(video, 200)) == [10, 46]


def lit(frames, gains):
    scaled = np.array(frames) * np.array(gains, float)[:, None, None, None]
    return list(scaled.clip(0, 255).astype(np.uint8))


def test_a_fade_through_black_parts_two_shots(tmp_path):
    out = np.r_[np.ones(20), np.linspace(1, 0, 8), np.zeros(6)]
    video = write_video(tmp_path / "a.mp4", lit(pan(1, 34), out) + lit(pan(2, 34), out[::-1]))
    first, second = find_shots(video, 200)
    assert (first < 20, second >= 48) == (True, True)


@pytest.mark.parametrize("flash", [[4], [3, 2], [50, 3, 2, 1.5]])
def test_a_flash_in_mid_shot_is_neither_a_cut_nor_the_frame(tmp_path, flash):
    gains = [1] * 20 + flash + [1] * (20 - len(flash))
    first, second = find_shots(
        write_video(tmp_path / "a.mp4", lit(pan(1, 40), gains) + pan(2, 20)), 200
    )
    assert (gains[first], second) == (1, 50)


def test_cuts_in_the_dark_are_found(tmp_path):
    frames = lit([f for seed in range(3) for f in pan(seed, 20)], [0.1] * 60)
    assert list(find_shots(write_video(tmp_path / "a.mp4", frames), 200)) == [10, 30, 50]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_still_held_at_a_variable_rate_is_a_shot(tmp_path, name):
    ticks = [*range(21), *range(80, 100)]
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream("mpeg4", 20, bit_rate=10**6, width=96, height=64)
        for tick, pixels in zip(ticks, pan(1, 20) + pan(2, 1) + pan(3, 20), strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 20)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert find_shots(tmp_path / name, 200) == pytest.approx({10: 0.5, 20: 1, 31: 4.5})


def test_too_many_shots_are_refused_before_the_end(tmp_path):
    video = write_video(tmp_path / "a.mp4", [f for seed in range(9) for f in pan(seed, 20)])
    with pytest.raises(InputError, match="has 3 images, over the limit of 2, after 2 seconds"):
        find_shots(video, 200, limit=2)


def test_a_blank_video_is_refused(tmp_path):
    with pytest.raises(InputError, match="no frame that shows anything"):
        find_shots(write_video(tmp_path / "a.mp4", lit(pan(1, 20), [0] * 20)), 200)


def test_every_picture_of_a_slide_show_is_a_shot(tmp_path):
    video = write_video(tmp_path / "a.mp4", [pan(seed, 1)[0] for seed in range(4)], rate=1)
    assert list(find_shots(video, 200)) == [0, 1, 2, 3]


def test_a_phone_held_upright_gives_upright_frames(tmp_path):
    frames = pan(1, 3)
    (frame,) = read_frames(write_video(tmp_path / "a.mp4", frames, rotation=-90), {0})
    assert np.abs(np.asarray(frame, int) - np.rot90(frames[0], -1)).mean() < 6


@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize(("flip", "axis"), [("hflip", 1), ("vflip", 0)])
def test_a_mirrored_video_is_shown_as_a_player_shows_it(tmp_path, rotation, flip, axis):
    (pixels,) = pan(1, 1)
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 20, bit_rate=10**6, width=96, height=64)
        stream.set_display_rotation(rotation, **{flip: True})
        container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.copy(), format="rgb24")))
        container.mux(stream.encode())
    (frame,) = read_frames(tmp_path / "a.mp4", {0})
    expected = np.flip(np.rot90(pixels, rotation // 90), axis)
    assert np.abs(np.asarray(frame, int) - expected).mean() < 6


@pytest.mark.parametrize("spoil", [lambda raw: b"", lambda raw: b"<html>", lambda raw: raw[:900]])
def test_a_bad_video_is_named(tmp_path, spoil):
    video = write_video(tmp_path / "a.mp4", pan(1, 20))
    video.write_bytes(spoil(video.read_bytes()))
    with pytest.raises(InputError, match=r"a\.mp4: is no video, or is cut off"):
        find_shots(video, 200)


def test_half_a_video_is_refused_though_it_plays(tmp_path):
    video = write_video(tmp_path / "a.mkv", [f for seed in range(4) for f in pan(seed, 30)])
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    with pytest.raises(InputError, match=r"a\.mkv: is cut off after .* of 6\.0 seconds"):
        find_shots(video, 200)


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    video = write_video(tmp_path / "a.avi", pan(1, 20))
    video.write_bytes(video.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert list(find_shots(video, 200)) == [10]
