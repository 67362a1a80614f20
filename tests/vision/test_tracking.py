"""The tracker's rules, on made-up evidence, and the whole of it on drawn figures."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vstory.core.boxes import Box
from vstory.core.errors import InputError
from vstory.data.sample import PLACES, PROPS, Shot, draw_cast, paint_shot
from vstory.vision.faces import Face
from vstory.vision.looks import Look, LookEncoder
from vstory.vision.settings import TrackSettings
from vstory.vision.tracker import (
    link,
    load_fitted,
    main_tracks,
    name_tracks,
    track,
    worth_tracking,
)

SETTINGS = TrackSettings()


def look(height=90, face=None):
    face = None if face is None else Face(Box(0, 0, 9, 9), np.eye(4)[face])
    return Look(Box(0, 0, height / 2, height), face, (200, 100), *[None] * 5)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12), st.integers(0, 99))
def test_no_track_has_two_boxes_of_one_image(images, seed):
    images = np.array(sorted(images))
    probs = np.random.default_rng(seed).uniform(0.2, 1, (len(images), len(images)))
    tracks = link((probs + probs.T) / 2, images, 0.3)
    assert sorted(place for each in tracks for place in each) == list(range(len(images)))
    assert all(len(set(images[each])) == len(each) for each in tracks)


def test_linking_takes_the_best_pairs_and_stops_at_the_threshold():
    probs = np.array([[0, 0, 6, 9, 1], [0, 0, 8, 7, 1], [6, 8, 0, 0, 1], [9, 7, 0, 0, 1], [1] * 5])
    assert link(probs / 10, np.array([0, 0, 1, 1, 2]), 0.3) == [[0, 3], [1, 2], [4]]


def test_a_face_names_its_tracks_and_someone_absent_names_nobody():
    looks = [look(face=0), look(face=1), look(face=0), look()]
    portraits = {"Ann": look(face=0), "Bo": look(face=2)}
    alike = np.array([[1, 1, 1, 1], [1, 1, 1, -1]])  # clothes don't overrule a face
    names = name_tracks([[0], [1], [2], [3]], looks, np.array([0, 0, 1, 2]), portraits, alike)
    assert names == {0: "Ann", 2: "Ann"}


@pytest.mark.parametrize(("height", "names"), [(18, {1: "Jim"}), (90, {})])
def test_a_tiny_face_in_a_portrait_names_the_one_track_most_like_it(height, names):
    faint = Face(Box(0, 0, height, height), np.array([0.22, 0.26, 0, 0.94]))
    jim = Look(Box(0, 0, 70, 180), faint, (70, 180), *[None] * 5)
    looks = [look(face=0), look(face=1)]
    assert name_tracks([[0], [1]], looks, np.arange(2), {"Jim": jim}, np.ones((1, 2))) == names


def test_twins_in_one_image_do_not_share_a_name():
    twins, portraits = [look(face=0), look(face=0)], {"Ann": look(face=0)}
    assert len(name_tracks([[0], [1]], twins, np.zeros(2, int), portraits, np.ones((1, 2)))) == 1


def test_the_small_and_a_passing_crowd_are_bystanders():
    looks = [look(), look(30), *[look()] * 4]
    tracks = [[0, 2], [1], [3], [4], [5]]
    assert main_tracks(tracks, looks, np.array([0, 0, 1, 1, 1, 1])) == {0}


def test_doubtful_tiny_and_doubled_boxes_are_not_tracked():
    boxes = [Box(50, 0, 90, 90), Box(51, 0, 90, 90), Box(0, 0, 40, 90), Box(0, 0, 5, 9)] * 2
    assert worth_tracking(boxes, [0.9, 0.95, 0.9, 1, *[0.5] * 4], 100, SETTINGS) == [2, 1]


def test_someone_who_stands_in_front_of_another_is_tracked_too():
    behind, in_front = Box(0, 0, 40, 90), Box(2, 25, 40, 90)
    assert worth_tracking([behind, in_front], [1, 0.9], 100, SETTINGS) == [0, 1]


@pytest.fixture(scope="module")
def encoder(cpu):
    return LookEncoder(SETTINGS.model, cpu)


@pytest.mark.parametrize(
    "shown", [[(0, 1), (1,), (2, 1), (0, 2)], [(0,), (0,), (0,)], [(), (0, 1)], [()]]
)
@pytest.mark.slow
def test_drawn_figures_are_followed_without_faces(encoder, shown):
    rng = np.random.default_rng(7)
    cast, frames = draw_cast(3, rng), []
    for place, prop, who in zip(PLACES, PROPS, shown, strict=False):
        image, painted = paint_shot(Shot(place, prop, who), cast, rng)
        frames += encoder.look([encoder.crop(image, [(p.body, None) for p in painted.values()])])
    people = track(frames, {}, load_fitted(encoder, SETTINGS), faces=False)
    assert [[p.character for p in image] for image in people] == [
        [f"person{who + 1}" for who in image] for image in shown
    ]
    assert all(person.main for image in people for person in image)


@pytest.mark.slow
def test_a_threshold_near_one_keeps_even_the_same_figure_apart(encoder):
    rng = np.random.default_rng(7)
    cast, frames = draw_cast(2, rng), []
    for place, prop in list(zip(PLACES, PROPS, strict=False))[:2]:
        image, painted = paint_shot(Shot(place, prop, (0,)), cast, rng)
        frames += encoder.look([encoder.crop(image, [(painted[0].body, None)])])

    def characters(threshold):
        fitted = load_fitted(encoder, SETTINGS.model_copy(update={"threshold": threshold}))
        return {person.character for (person,) in track(frames, {}, fitted, faces=False)}

    assert (len(characters(None)), len(characters(1 - 1e-9))) == (1, 2)


@pytest.mark.slow
def test_other_weights_than_the_fitted_ones_are_refused(encoder, monkeypatch):
    monkeypatch.setattr(encoder, "weights", "other")
    with pytest.raises(InputError, match=r"track\.model: .* has other weights"):
        load_fitted(encoder, SETTINGS)
