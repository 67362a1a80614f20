"""Finding an mmdet detector's packages, config and checkpoint, without torch."""

import re
import shutil
import zipfile
from http.client import HTTPException
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from urllib.request import urlopen

from tqdm import tqdm

from vstory.core.errors import SettingError, listed
from vstory.core.files import atomic, cache_folder, hash_text, locked, require_space
from vstory.vision.settings import DetectSettings

_SECONDS_OF_SILENCE = 60
_ZIP, _PICKLE = b"PK", b"\x80"  # how torch.save's two formats begin

INSTALL = "Install vstory again with its extra `mmdet`: in its source, `pip install '.[mmdet]'`."
PUBLISHED = (
    "https://github.com/SwinTransformer/storage/releases/download/v1.0.2/"
    "cascade_mask_rcnn_swin_base_patch4_window7.pth"
)


def is_url(name: str) -> bool:
    return name.lower().startswith(("https://", "http://"))


def download_path(url: str) -> Path:
    name = re.sub(r"[^\w.-]", "_", url.partition("?")[0].rpartition("/")[2], flags=re.ASCII)
    return cache_folder() / "checkpoints" / f"{hash_text(url)[:12]}-{name[-100:]}"


def download_checkpoint(url: str) -> Path:
    target = download_path(url)
    if not target.is_file():
        with locked(target):
            if not target.is_file():  # another process may have finished while this one waited
                with atomic(target) as scratch:
                    _download(url, scratch)
                    require_checkpoint(scratch, url)
    return target


def _download(url: str, target: Path) -> None:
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
            "detect.model",
            f"can't download {url}. {error}.",
            "Check the URL and your connection, or download the file and give its path.",
        ) from error


def bad_checkpoint(name: Path | str, problem: str, cure: str) -> SettingError:
    return SettingError("detect.model", f"{name} {problem}.", cure)


def require_checkpoint(path: Path, name: str) -> None:
    """Refuse a file that torch.save did not write, and say what it is instead."""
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
    raise bad_checkpoint(name, problem, "Download the .pth file again, from a direct link to it.")


def check_mmdet(settings: DetectSettings) -> Path:
    """Check the packages and the config, then fetch the checkpoint and return its path."""
    require_packages()
    config_path(settings)
    return checkpoint_path(settings)


def config_path(settings: DetectSettings) -> Path | None:
    if settings.config is None:
        return None
    path = Path(settings.config).expanduser()
    if not path.is_file():
        raise SettingError(
            "detect.config",
            f"there is no file {settings.config}.",
            f"Give the path of an mmdet 3 config (mmdet's own are in {shipped_configs()}), "
            "or null for Cascade Mask R-CNN on Swin.",
        )
    return path


def with_bases(config: Path) -> list[Path]:
    """A config and all that it inherits, by `_base_` or by an import, apart from mmdet's own."""
    files = [config.resolve()]
    for file in files:  # which grows
        text = file.read_text("utf-8", "replace")
        names = re.findall(r"""["']([^"'\n]+\.py)["']""", text)
        for dots, module in re.findall(r"from \.(\.*)([\w.]+) import", text):
            names.append(f"{'../' * len(dots)}{module.replace('.', '/')}.py")
        for base in ((file.parent / name).resolve() for name in names):
            if base.is_file() and base not in files and ".mim" not in base.parts:
                files.append(base)
    return files


def checkpoint_path(settings: DetectSettings) -> Path:
    """The file that `detect.model` names. A URL is downloaded on first use, and kept."""
    if is_url(settings.model):
        return download_checkpoint(settings.model)
    path = Path(settings.model).expanduser()
    if not path.is_file():
        raise SettingError(
            "detect.model",
            f"there is no file {settings.model}.",
            f"With detect.backend: mmdet, give a checkpoint's path or URL, such as {PUBLISHED}",
        )
    require_checkpoint(path, str(path))
    return path


def shipped_configs() -> Path:
    spec = find_spec("mmdet")
    package = Path(spec.origin).parent if spec and spec.origin else Path("mmdet")
    return package / ".mim" / "configs"


def require_packages() -> None:
    if missing := [name for name in ("mmdet", "mmcv", "mmengine", "cv2") if not find_spec(name)]:
        raise SettingError(
            "detect.backend",
            f"mmdet needs the extra 'mmdet' ({listed(missing)} not found).",
            INSTALL,
        )
    try:
        import_module("cv2")
    except ImportError as error:
        raise SettingError(
            "detect.backend",
            f"mmdet needs OpenCV, which can't start. {error}.",
            "Install its system libraries (`apt-get install libgl1 libglib2.0-0`), or run `pip "
            "uninstall opencv-python && pip install --force-reinstall opencv-python-headless`.",
        ) from error
