import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.builders import picture
from vstory.core.images import BadImageError, decode, measure


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def pixels(raw):
    image = decode(raw)
    assert image.mode == "RGB"
    assert measure(raw, 200)[:2] == image.size
    return np.asarray(image).astype(int)


@pytest.mark.parametrize(
    ("kind", "options"), [("PNG", {}), ("WEBP", {"lossless": True}), ("BMP", {})]
)
def test_lossless_formats_give_the_same_pixels(kind, options):
    assert (pixels(saved(picture(), kind, **options)) == np.asarray(picture())).all()


@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "CMYK"), ("HEIF", "RGB"), ("GIF", "P")])
def test_other_formats_keep_their_colours(kind, mode):
    orange = Image.new("RGB", (64, 64), (255, 102, 0))
    assert np.abs(pixels(saved(orange.convert(mode), kind)) - (255, 102, 0)).max() <= 3


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_undone(orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(saved(picture(), exif=exif))))
    assert np.array_equal(pixels(saved(picture(), kind, exif=exif)), upright)


def test_a_camera_s_faulty_tags_do_no_harm():
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)  # a resolution as text
    assert pixels(saved(picture(), "JPEG", exif=exif)).shape == (48, 32, 3)
    assert pixels(saved(picture(), "JPEG", exif=b"Exif\0\0junk")).shape == (32, 48, 3)


def test_sixteen_bits_are_scaled_not_clipped():
    grey = np.arange(256, dtype=np.uint16).reshape(16, 16)
    assert (pixels(saved(Image.fromarray(grey * 257))) == grey[..., None]).all()


def test_twelve_bits_are_scaled_to_their_own_white():
    tags = {256: 4, 257: 1, 258: 12, 259: 1, 262: 1, 273: 8, 278: 1, 279: 6}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    row = bytes.fromhex("000555aaafff")
    raw = b"II*\0" + struct.pack("<I", 14) + row + struct.pack("<H", 8) + entries + bytes(4)
    assert pixels(raw)[0, :, 0].tolist() == [0, 85, 170, 255]


def test_transparency_goes_on_white():
    assert (pixels(saved(Image.new("RGBA", (4, 4), (9, 9, 9, 0)))) == 255).all()
    assert (pixels(saved(Image.new("P", (4, 4), 0), transparency=0)) == 255).all()


@pytest.mark.parametrize(
    ("raw", "fault"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html><html>404</html>", "is a web page"),
        (b"hello", "is not an image"),
        (saved(picture(size=(200, 200)), "JPEG")[:-4000], "is cut off"),
        (saved(picture(size=(200, 200)))[:-4000], "is cut off"),
    ],
    ids=["empty", "page", "text", "cut JPEG", "cut PNG"],
)
def test_bad_files_are_told_apart(raw, fault):
    with pytest.raises(BadImageError, match=fault):
        measure(raw, 200)


def test_a_huge_image_is_refused_from_its_header():
    header = saved(Image.new("1", (15000, 15000)))[:200]
    with pytest.raises(BadImageError, match=r"225 megapixels.*corpus\.max_megapixels"):
        measure(header, 200)
    with pytest.raises(BadImageError, match="225 megapixels"):
        decode(header)


def test_pillows_guard_stays_on_and_yields_only_to_an_accepted_image(monkeypatch):
    assert Image.MAX_IMAGE_PIXELS is not None
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(BadImageError, match="over the limit"):
        decode(saved(picture()), max_megapixels=0.001)
    assert Image.MAX_IMAGE_PIXELS == 100
    assert decode(saved(picture(), "TIFF")).crop((0, 0, 40, 30)).size == (40, 30)
    assert Image.MAX_IMAGE_PIXELS == 48 * 32


@pytest.mark.parametrize(
    ("size", "least_edge", "expected"),
    [
        ((2400, 1800), 112, (225, 300)),
        ((2400, 1800), 700, (1800, 2400)),
        ((800, 600), 8, (600, 800)),
    ],
)
def test_only_a_large_jpeg_is_decoded_smaller_and_never_too_small(size, least_edge, expected):
    exif = Image.Exif()
    exif[0x0112] = 6  # turned on its side
    raw = saved(picture().resize(size), "JPEG", exif=exif)
    small = decode(raw, least_edge)
    assert small.size == expected
    assert np.abs(np.asarray(small) - np.asarray(decode(raw).resize(expected), float)).mean() < 3
