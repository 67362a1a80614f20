"""One story with its pictures, as a page that needs no other file."""

from collections.abc import Iterable, Sequence
from html import escape

import PIL.Image

from vstory.report.embedding import picture_url

_LONGEST_EDGE = 1280
_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>A story</title>
<link rel="icon" href="data:,">
<style>
:root {{ color-scheme: light dark; }}
body {{ max-width: 44rem; margin: 2rem auto; padding: 0 1rem; font: 1.2rem/1.5 Georgia, serif;
  overflow-wrap: anywhere; }}
figure {{ margin: 0 0 2.5rem; }}
img {{ display: block; max-width: 100%; max-height: 70vh; margin: 0 auto .8rem; }}
footer {{ font: .85rem sans-serif; opacity: .7; }}
</style>
{figures}
<footer>Written by a model: {model}</footer>
</html>
"""


def story_page(images: Iterable[PIL.Image.Image], passages: Sequence[str], model: str) -> str:
    figures = (
        f'<figure><img src="{picture_url(image, _LONGEST_EDGE)}" alt="Picture {number}">'
        f'<figcaption dir="auto">{escape(passage)}</figcaption></figure>'
        for number, (image, passage) in enumerate(zip(images, passages, strict=True), start=1)
    )
    return _PAGE.format(figures="\n".join(figures), model=escape(model))
