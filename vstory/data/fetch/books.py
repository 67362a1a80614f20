"""317 English picture books of the African Storybook project, in the `folder` layout."""

import csv
import io
import re
import tarfile
import zlib
from pathlib import Path

import PIL.Image

from vstory.core.errors import InputError, listed
from vstory.core.files import write_text
from vstory.core.images import decode
from vstory.data.fetch.client import Client
from vstory.data.fetch.downloads import Wanted, locked_folder, require_no_other
from vstory.data.folder import CREDITS
from vstory.data.listing import FolderIndex

_EDGE, _QUALITY = 256, 78
# The sources have more books, some with pictures missing or out of step. Books that share a
# picture are in one split.
_BOOKS = {
    "train": """
        4 10 11 12 13 14 15 16 18 19 21 22 23 24 25 26 27 28 29 30 31 32 33 34 37 38 39 41 43 44 45
        47 48 49 50 51 52 53 56 57 58 59 60 61 63 64 66 68 69 72 74 76 77 78 79 80 81 82 83 85 86 87
        88 90 91 92 93 94 95 96 97 98 99 100 102 103 104 106 110 112 113 115 116 119 120 122 125 126
        127 128 130 131 132 133 134 135 136 139 140 141 142 144 145 146 148 149 151 155 157 158 159
        163 164 165 166 167 168 170 171 174 175 176 177 179 180 181 182 183 184 185 187 188 190 191
        193 194 195 197 198 202 203 204 205 208 209 210 211 212 213 215 217 218 219 221 222 223 225
        226 227 229 230 232 233 234 235 236 237 238 239 240 242 245 248 249 251 252 253 254 256 257
        258 259 260 262 263 264 265 268 269 270 274 276 277 278 281 285 286 287 290 291 292 294 295
        297 298 301 302 303 304 305 306 307 308 313 317 318 321 322 323 326 327 328 329 330 331 332
        333 335 337 338 339 342 343 344 345 346 347 348 349 350 352 353 354 355 356 357 358 359 360
        362 363 364
    """,
    "val": """
        1 7 62 71 105 114 124 137 150 153 172 173 189 206 231 246 267 279 280 314 324 325 334 340
        351
    """,
    "test": """
        2 3 6 9 20 35 36 55 65 70 73 75 84 89 108 111 117 138 147 152 156 160 162 169 178 186 196
        207 216 243 250 288 293 309 310 311 315 316 336 361
    """,
}


def provide_books(root: Path, texts_url: str, pictures_url: str, client: Client) -> list[Wanted]:
    """Write each book's story and the credits, and return the pictures that they need."""
    require_no_other(FolderIndex(root), "books")
    splits = {f"{int(n):04}": split for split, numbers in _BOOKS.items() for n in numbers.split()}
    texts = _download_texts(texts_url, client)
    if lacking := sorted(splits.keys() - texts.keys()):
        raise InputError(f"{texts_url}: lacks the books {listed(lacking)}.", "Check --texts-url.")
    pictures, credit_lines = [], io.StringIO()
    credit_table = csv.writer(credit_lines)
    credit_table.writerow(["book", "title", "licence", "text", "illustration"])
    with locked_folder(root):
        for book, split in sorted(splits.items()):
            title, *pages, ending = re.split(r"(?m)^##[ \t\r]*$", texts[book])
            credit = dict(re.findall(r"(?m)^\* *(\w+): *\[?(.*?)\]?[ \r]*$", ending))
            names = [credit.get(key, "") for key in ("License", "Text", "Illustration")]
            credit_table.writerow([book, title.strip("# \r\n"), *names])
            # Picture 1 is the cover. A page without text is left out.
            lines = {n: " ".join(page.split()) for n, page in enumerate(pages, 2) if page.strip()}
            if not (story := root / split / book / "story.txt").exists():
                write_text(story, "\n".join(lines.values()) + "\n")
            for number, source in enumerate(lines, start=1):
                path = f"{split}/{book}/{number:02}.jpg"
                url = f"{pictures_url.rstrip('/')}/medium/{book}/{source:02}.jpg"
                pictures.append(Wanted(path, path, (url,), (root / path).exists(), _scaled))
        write_text(root / CREDITS, credit_lines.getvalue())
    return pictures


def _download_texts(url: str, client: Client) -> dict[str, str]:
    """The English books' Markdown, by number, from a tar archive of their repository."""
    cure, texts = "Check the network and --texts-url.", {}
    try:
        with tarfile.open(fileobj=io.BytesIO(client.require(url, cure))) as archive:
            for member in archive:
                book = re.search(r"(?:^|/)en/(\d{4})_[^/]*\.md$", member.name)
                if book and member.isfile() and (file := archive.extractfile(member)):
                    texts[book[1]] = file.read().decode("utf-8-sig")
    except (tarfile.TarError, EOFError, zlib.error, UnicodeDecodeError):
        raise InputError(f"{url}: is no whole tar archive of the books.", cure) from None
    return texts


def _scaled(raw: bytes) -> bytes:
    picture, file = decode(raw), io.BytesIO()
    picture.thumbnail((_EDGE, _EDGE), PIL.Image.Resampling.LANCZOS)
    picture.save(file, "JPEG", quality=_QUALITY, optimize=True)
    return file.getvalue()
