"""Which tracks the portraits name, and which are the main characters."""

import numpy as np

from vstory.vision.tracking.looks import Look

_SAME_FACE = 0.3  # ArcFace's usual threshold on the cosine
_SMALL_FACE, _SAME_SMALL_FACE = 32, 0.2  # pixels, under which all of a face's cosines shrink
_PROMINENT_HEIGHT, _PROMINENT_AREA = 0.25, 0.4  # of the image's, and of its largest person's
_SMALL_GROUP = 3


def name_tracks(
    tracks: list[list[int]],
    looks: list[Look],
    images: np.ndarray,
    portraits: dict[str, Look],
    resemblance: np.ndarray,
) -> dict[int, str]:
    """Faces decide wherever both sides have one, since a portrait may be from another day.

    `resemblance` [portraits, looks] is above zero where the rest of the looks would do. A face may
    name several tracks that share no image, and so join them.
    """
    claims = []
    for row, (name, portrait) in enumerate(portraits.items()):
        for number, track in enumerate(tracks):
            faces = [v for place in track if (v := looks[place].face_vector) is not None]
            if portrait.face and portrait.face_vector is not None and faces:
                cosine = float((np.array(faces) @ portrait.face_vector).max())
                claims.append((True, cosine - _SAME_FACE, number, name))
                if portrait.face.box.height < _SMALL_FACE:  # a weaker claim, to one track only
                    claims.append((False, cosine - _SAME_SMALL_FACE, number, name))
            else:
                claims.append((False, float(resemblance[row, track].max()), number, name))
    names: dict[int, str] = {}
    for by_face, margin, number, name in sorted(claims, reverse=True):
        earlier = [place for other in names if names[other] == name for place in tracks[other]]
        clashes = np.isin(images[earlier], images[tracks[number]]).any()
        if margin > 0 and number not in names and not clashes and (by_face or not earlier):
            names[number] = name
    return names


def main_tracks(tracks: list[list[int]], looks: list[Look], images: np.ndarray) -> set[int]:
    """Those who stand out in some image, unless that is a crowd and they never return."""
    areas = np.array([look.box.area for look in looks])
    largest = np.array([areas[images == image].max() for image in images])
    heights = np.array([look.box.height / look.size[1] for look in looks])
    prominent = (heights >= _PROMINENT_HEIGHT) & (areas >= _PROMINENT_AREA * largest)
    in_small_group = np.bincount(images, prominent)[images] <= _SMALL_GROUP
    main = {
        number
        for number, track in enumerate(tracks)
        if prominent[track].any() and (len(track) > 1 or in_small_group[track[0]])
    }
    return main or set(range(len(tracks)))
