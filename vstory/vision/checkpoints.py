"""Finding a PyTorch checkpoint, in a file or at a URL, without torch."""

import os
import re
import shutil
import zipfile
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from tqdm import tqdm

from vstory.core.errors import SettingError
from vstory.core.files import atomic, hash_text, require_space

_SECONDS_OF_SILENCE = 60
_ZIP, _PICKLE = b"PK", b"\x80"  # how torch.save's two formats begin


def is_url(name: str) -> bool:
    return name.lower().startswith(("https://", "http://"))


def fetch_checkpoint(setting: str, name: str) -> Path:
    """The file that a setting names. A URL is downloaded on first use, and kept."""
    path = _downloaded(setting, name) if is_url(name) else Path(name).expanduser()
    _require_checkpoint(setting, str(path), path)
    return path


def download_path(url: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    name = re.sub(r"[^\w.-]", "_", url.partition("?")[0].rpartition("/")[2], flags=re.ASCII)
    return cache / "vstory" / "checkpoints" / f"{hash_text(url)[:12]}-{name[-100:]}"


def _downloaded(setting: str, url: str) -> Path:
    target = download_path(url)
    if target.is_file():
        return target

    from filelock import FileLock  # the bare package, which only scores, doesn't have it

    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if not target.is_file():  # another process may have finished while this one waited
            with atomic(target) as scratch:
                _download(setting, url, scratch)
                _require_checkpoint(setting, url, scratch)
    return target


def _download(setting: str, url: str, target: Path) -> None:
    try:
        with urlopen(url, timeout=_SECONDS_OF_SILENCE) as response, target.open("wb") as file:
            size = response.length
            require_space(target, size or 0)
            with tqdm.wrapattr(file, "write", total=size, desc="checkpoint") as counted:
                shutil.copyfileobj(response, counted)
            if size and file.tell() < size:
                raise ConnectionError(f"It broke off after {file.tell():,} of {size:,} bytes")
    except (OSError, HTTPException, ValueError) as error:
        raise SettingError(
            setting,
            f"can't download {url}. {error}.",
            f"Check the URL and your connection, or download the file and set {setting} to its "
            "path.",
        ) from error


def _require_checkpoint(setting: str, name: str, path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(512)
    if start.startswith(_PICKLE) or (start.startswith(_ZIP) and zipfile.is_zipfile(path)):
        return
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        problem = "is a web page, not a checkpoint"
    elif start.startswith(b"version https://git-lfs"):
        problem = "is a Git LFS pointer, not the checkpoint itself"
    elif start.startswith(_ZIP) or not start:
        problem = "is cut off"
    else:
        problem = "is not a PyTorch checkpoint"
    raise SettingError(
        setting,
        f"{name} {problem}.",
        "Download the .pth file again, from a direct link to it.",
    )
