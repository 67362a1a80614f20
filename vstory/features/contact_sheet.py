"""One picture of a sequence's tracks: a column per image, and a row per character."""

from collections.abc import Iterable
from functools import cache
from itertools import cycle

import PIL.Image
from PIL import ImageDraw, ImageFont

from vstory.core.images import BYSTANDER_COLOUR, CHARACTER_COLOURS
from vstory.data.records import Sequence

_COLUMN, _FRAME, _ROW, _MARGIN, _GAP = 300, 220, 120, 130, 6


@cache
def _font() -> ImageFont.FreeTypeFont:
    from matplotlib.font_manager import findfont  # Pillow's own font has no accents

    return ImageFont.truetype(findfont("DejaVu Sans"), 14)


def draw_sheet(images: Iterable[PIL.Image.Image], sequence: Sequence) -> PIL.Image.Image:
    """Draw the frames, with each character's crops below. Bystanders get only a grey box."""
    people = sequence.appearances.people if sequence.appearances else ()
    names = {character.id: character.name for character in sequence.characters}
    main = list(dict.fromkeys(p.character for image in people for p in image if p.main))
    colours = dict(zip(main, cycle(CHARACTER_COLOURS)))
    size = (_MARGIN + _COLUMN * len(sequence.images), _FRAME + _ROW * len(main) + _GAP)
    sheet = PIL.Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(sheet)

    def label(character: str | None) -> str:
        return " ".join(names.get(character or "", character or "?").split())[:14]

    for row, character in enumerate(main):
        top = _FRAME + row * _ROW
        pen.rectangle((0, top, _GAP, top + _ROW - _GAP), colours[character])
        pen.text((2 * _GAP, top + _ROW // 2), label(character), "black", _font(), anchor="lm")
    for column, (image, persons) in enumerate(zip(images, people, strict=False)):
        left = _MARGIN + column * _COLUMN
        frame = _fit(image, _FRAME)
        scale, frame_pen = frame.width / image.width, ImageDraw.Draw(frame)
        for person in persons:
            box = person.box and person.box.clip(*image.size)
            if not box or not box.nonempty:
                continue
            colour = colours[person.character] if person.main else BYSTANDER_COLOUR
            frame_pen.rectangle([edge * scale for edge in box], outline=colour, width=3)
            corner, text = (box.left * scale + 3, box.top * scale + 1), label(person.character)
            frame_pen.rectangle(frame_pen.textbbox(corner, text, _font()), colour)
            frame_pen.text(corner, text, "black", _font())
            if person.main:
                row = main.index(person.character)
                sheet.paste(_fit(image.crop(box), _ROW), (left, _FRAME + row * _ROW))
        sheet.paste(frame, (left, (_FRAME - frame.height) // 2))
    return sheet


def _fit(image: PIL.Image.Image, height: int) -> PIL.Image.Image:
    scale = min((_COLUMN - _GAP) / image.width, (height - _GAP) / image.height)
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
