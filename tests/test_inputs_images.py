"""Image files as cameras and crawlers leave them, from a data set's folder to their pixels."""

import io
import struct
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from tests.builders import save_picture, smooth_picture, vstory, write_folders, write_vist
from tests.vision.test_characters import Measurer
from vstory.core.errors import InputError
from vstory.data.formats import read_listing
from vstory.data.image_files import load_image
from vstory.data.prepare import inspect, prepare_corpus
from vstory.data.settings import CorpusSettings
from vstory.features.encoding import store_images
from vstory.features.store import Store
from vstory.telling.image_sequence import Limits, gather
from vstory.vision.settings import EncoderSettings

PLAIN = smooth_picture()
GREY = PLAIN.convert("L")
DEEP = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)
PALETTE = PLAIN.quantize()
SIDEWAYS = PLAIN.rotate(90, expand=True)


def saved(image, kind, orientation=None, **options):
    if orientation:
        exif = Image.Exif()
        exif[0x0112] = orientation
        options["exif"] = exif.tobytes()
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def twelve_bit_tiff(grey):
    """Pillow can't write one. Two pixels take three bytes."""
    levels = np.round(np.asarray(grey) / 255 * 4095).astype(">u2")
    pixels = np.packbits(np.unpackbits(levels.view(np.uint8)).reshape(-1, 16)[:, 4:]).tobytes()
    tags = {256: grey.width, 257: grey.height, 258: 12, 259: 1, 262: 1, 273: 8, 279: len(pixels)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    start = b"II*\0" + struct.pack("<I", 8 + len(pixels))
    return start + pixels + struct.pack("<H", len(tags)) + entries + bytes(4)


def prepare(root, **settings):
    return prepare_corpus(
        CorpusSettings(format="folder", dir=str(root), split="source", **settings)
    )


# The bytes, the picture that they stand for, and the mean error that compression explains.
FILES = {
    "sideways JPEG": (saved(SIDEWAYS, "JPEG", 6, quality=98), PLAIN, 3),
    "sideways WebP": (saved(SIDEWAYS, "WEBP", 6, lossless=True), PLAIN, 0),
    "sideways HEIC": (saved(SIDEWAYS, "HEIF", 6, quality=98), PLAIN, 3),
    "CMYK JPEG": (saved(PLAIN.convert("CMYK"), "JPEG", quality=98), PLAIN, 3),
    "grey JPEG": (saved(GREY, "JPEG", quality=98), GREY, 1),
    "grey with alpha": (saved(GREY.convert("LA"), "PNG"), GREY, 0),
    "16-bit PNG": (saved(DEEP, "PNG"), GREY, 0),
    "16-bit TIFF": (saved(DEEP, "TIFF"), GREY, 0),
    "float TIFF": (saved(Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF"), GREY, 0),
    "32-bit TIFF": (saved(GREY.convert("I"), "TIFF"), GREY, 0),
    "12-bit TIFF": (twelve_bit_tiff(GREY), GREY, 0),
    "RGBA": (saved(PLAIN.convert("RGBA"), "PNG"), PLAIN, 0),
    "GIF": (saved(PALETTE, "GIF"), PALETTE, 0),
    "a phone's MPO": (
        saved(PLAIN, "MPO", quality=98, save_all=True, append_images=[SIDEWAYS]),
        PLAIN,
        3,
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_any_file_named_jpg_gives_the_plain_files_pixels(tmp_path, kind):
    raw, plain, error = FILES[kind]
    (write_folders(tmp_path, "abc") / "a/0.jpg").unlink()
    (tmp_path / "a/0.JPG").write_bytes(raw)
    image = prepare(tmp_path).images[0]
    assert (image.path, image.width, image.height) == ("a/0.JPG", *plain.size)
    found = np.asarray(load_image(tmp_path, image)).astype(int)
    assert np.abs(found - np.asarray(plain.convert("RGB"))).mean() <= error


def test_cut_off_files_of_every_format_are_named_in_one_pass(tmp_path):
    kinds = ("JPEG", "PNG", "WEBP", "GIF", "HEIF", "BMP", "TIFF")
    write_folders(tmp_path, kinds)
    for kind in kinds:
        raw = saved(PLAIN, kind)
        (tmp_path / kind / "1.jpg").write_bytes(raw[: len(raw) * 3 // 4])
    with pytest.raises(InputError) as raised:
        prepare(tmp_path)
    for kind in kinds:
        assert f"{kind}/1.jpg, in story {kind}: is cut off" in raised.value.problem


def test_skipping_moves_no_picture_to_another_image(tmp_path):
    before = {image.id: image for image in prepare(write_folders(tmp_path, "abcd")).images}
    (tmp_path / "b/1.jpg").write_bytes(b"")
    after = prepare(tmp_path, on_bad_image="skip")
    assert after.images == [image for key, image in before.items() if not key.startswith("b/")]
    assert all(s.images == tuple(f"{s.id}/{n}.jpg" for n in range(3)) for s in after.sequences)


def test_check_shows_the_order_of_a_folder_where_it_is_not_the_alphabets(tmp_path):
    write_folders(tmp_path, "a")
    for name in ("10.jpg", "2.jpg", "1.jpg"):
        save_picture(tmp_path / "b" / name)
    assert "order:     natural, as in b: 1.jpg, 2.jpg, 10.jpg" in vstory("check", tmp_path).stdout


def test_system_files_that_a_shell_pattern_names_are_ignored(tmp_path):
    for name in ("1.jpg", "._1.jpg", "Thumbs.db", ".DS_Store", "desktop.ini"):
        save_picture(tmp_path / name)
    assert len(gather(sorted(tmp_path.iterdir()), {}, Limits(), tmp_path).images) == 1


def test_a_name_is_the_same_however_the_file_system_spells_its_accent(tmp_path):
    write_folders(tmp_path, "a")
    save_picture(tmp_path / "a/portraits" / unicodedata.normalize("NFD", "Zoë.jpg"))
    (listed,) = read_listing(tmp_path)[1].sequences
    album = gather([tmp_path / "a"], {}, Limits(), tmp_path)
    assert listed.characters[0].name == album.sequence.characters[0].name == "Zo\u00eb"


def test_64_images_pass_and_65_need_a_setting(tmp_path):
    write_folders(tmp_path, "abc")
    for number in range(64):
        save_picture(tmp_path / f"long/{number}.jpg")
    assert len(prepare(tmp_path).sequences) == 4
    assert len(gather([tmp_path / "long"], {}, Limits(), tmp_path).images) == 64
    save_picture(tmp_path / "long/64.jpg")
    with pytest.raises(InputError, match=r"65 images, over the limit of 64 \(corpus\.max_images"):
        prepare(tmp_path)
    with pytest.raises(InputError, match="65 images, over the limit of 64"):
        gather([tmp_path / "long"], {}, Limits(), tmp_path)
    assert len(prepare(tmp_path, max_images=65).sequences) == 4
    assert [vstory("check", tmp_path, "--max-images", n).returncode for n in (64, 65)] == [1, 0]


def test_over_200_megapixels_are_refused_by_default(tmp_path):
    write_folders(tmp_path, "abc")
    (tmp_path / "a/1.jpg").write_bytes(b"P5 20100 10000 255\n")  # a header is all that is read
    with pytest.raises(InputError, match="201 megapixels, over the limit of 200"):
        prepare(tmp_path)
    with pytest.raises(InputError, match="201 megapixels, over the limit of 200"):
        gather([tmp_path / "a"], {}, Limits(), tmp_path)


@pytest.mark.parametrize("kind", ["sideways WebP", "16-bit PNG", "RGBA"])
def test_any_file_gives_the_plain_files_features(tmp_path, kind):
    raw, plain, _ = FILES[kind]
    (write_folders(tmp_path, "abc") / "a/0.jpg").write_bytes(raw)
    image = prepare(tmp_path).images[0]
    store_images(tmp_path / "g.h5", tmp_path, [image], Measurer(), EncoderSettings())
    expected = Measurer().resize(plain.convert("RGB"))
    assert np.array_equal(Store(tmp_path / "g.h5").read(image.hash)[0], expected)


def test_dozens_of_bad_vist_photos_are_all_named(tmp_path):
    write_vist(tmp_path, {n: (n, [n]) for n in range(1, 32)})
    for n in range(1, 31):
        (tmp_path / f"images/test/{n}.jpg").write_text("<html>")
    (tmp_path / "images/test/31.jpg").unlink()
    with pytest.raises(InputError) as raised:
        prepare_corpus(CorpusSettings(format="vist", dir=str(tmp_path)))
    assert [raised.value.problem.count(f) for f in ("is a web page", "is missing")] == [30, 1]


def test_the_order_of_a_shell_pattern_gets_a_warning_where_it_is_not_natural(tmp_path, caplog):
    for name in ("1.jpg", "2.jpg", "10.jpg"):
        save_picture(tmp_path / name)
    gather([tmp_path / name for name in ("2.jpg", "1.jpg")], {}, Limits(), tmp_path)
    assert not caplog.text
    gather(sorted(tmp_path.iterdir()), {}, Limits(), tmp_path)
    assert "Name the folder for natural order" in caplog.text


def told(path, **limits):
    return [Path(image.id).name for image in gather([path], {}, Limits(**limits), path).images]


def prepared(root, folder, **settings):
    (sequence,) = (s for s in prepare(root, **settings).sequences if s.id == folder)
    return [Path(image).name for image in sequence.images]


@pytest.mark.parametrize(
    "names",
    [
        ["page.jpg", "page (1).jpg", "page (2).jpg", "page (10).jpg"],
        ["scan.png", "scan-2.png", "scan-10.png"],
        ["1.jpg", "1-2.jpg", "1.5.jpg", "2.jpg"],
    ],
)
def test_the_file_with_no_number_comes_first(tmp_path, names):
    for name in names:
        save_picture(write_folders(tmp_path, "abc") / "book" / name)
    assert told(tmp_path / "book") == prepared(tmp_path, "book") == names


def save_photo(path, picture, hour=None):
    exif = Image.Exif()
    if hour:
        exif.get_ifd(0x8769)[0x9003] = f"2024:06:01 {hour:02}:00:00"
    path.parent.mkdir(exist_ok=True)
    picture.save(path, exif=exif.tobytes())


def test_capture_times_that_disagree_with_the_names(tmp_path, caplog):
    by_time, day = ["PXL_41.jpg", "DSC_7.heic", "IMG_5.jpg"], write_folders(tmp_path, "abc") / "day"
    for hour, name in enumerate(by_time, start=9):
        save_photo(day / name, smooth_picture(hour), hour)
    assert told(day, order="time") == by_time
    assert prepared(tmp_path, "day", settings={"order": "time"}) == by_time
    assert "capture times" not in caplog.text
    assert told(day) == prepared(tmp_path, "day") == sorted(by_time)
    assert caplog.text.count(f"but the capture times give {', '.join(by_time)}") == 2
    shown = vstory("check", tmp_path, "--order", "time").stdout
    assert f"by capture time, as in day: {', '.join(by_time)}" in shown
    with pytest.raises(InputError, match="no capture time"):
        told(tmp_path / "a", order="time")


@pytest.mark.parametrize(
    ("name", "copy", "hour"),
    [
        ("IMG_1-edited.jpg", ImageEnhance.Contrast(PLAIN).enhance(1.2), None),
        ("IMG_E1.jpg", PLAIN.crop((0, 0, 40, 40)), 9),
        ("IMG_1.png", SIDEWAYS, None),
        ("IMG_1_edit.jpg", SIDEWAYS, None),
    ],
)
def test_one_photo_twice_is_named(tmp_path, caplog, name, copy, hour):
    day = write_folders(tmp_path, "abc") / "day"
    save_photo(day / "IMG_1.jpg", PLAIN, 9)
    save_photo(day / "IMG_2.jpg", smooth_picture(2), 10)
    save_photo(day / name, copy, hour)
    assert told(day) == prepared(tmp_path, "day")
    assert caplog.text.count(f"there twice: IMG_1.jpg and {name};") == 2


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "PDF"])
def test_a_file_with_pages_is_never_its_first_page(tmp_path, kind):
    raw = saved(PALETTE.copy(), kind, save_all=True, append_images=[GREY.copy()])
    (write_folders(tmp_path, "abc") / "a/0.jpg").write_bytes(raw)
    with pytest.raises(InputError, match=r"0\.jpg.*save .* as (an )?image"):
        prepare(tmp_path)
    with pytest.raises(InputError, match=r"0\.jpg.*save .* as (an )?image"):
        told(tmp_path / "a/0.jpg")


def test_an_animated_vist_photo_is_one_photo(tmp_path):
    write_vist(tmp_path, {1: (1, [1])})
    raw = saved(PALETTE, "GIF", save_all=True, append_images=[GREY])
    (tmp_path / "images/test/1.jpg").write_bytes(raw)
    assert not inspect(tmp_path, read_listing(tmp_path)[1], CorpusSettings()).problems


@pytest.mark.parametrize("name", ["book.pdf", "book.CBZ"])
def test_a_folder_of_books_in_files_gets_the_cure(tmp_path, caplog, name):
    (tmp_path / name).write_bytes(b"PK\3\4")
    with pytest.raises(InputError, match=f"{name}; save or unpack the pages as images"):
        read_listing(tmp_path)
    with pytest.raises(InputError, match="holds no image"):
        told(tmp_path)
    assert "save or unpack the pages as images" in caplog.text
