"""What can be known about an mmdet detector before the long work, and without torch."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from vstory.core.errors import SettingError, listed
from vstory.vision.checkpoints import fetch_checkpoint, is_url
from vstory.vision.settings import DetectSettings

INSTALL = "Install vstory again with its extra `mmdet`: in its source, `pip install '.[mmdet]'`."
PUBLISHED = (
    "https://github.com/SwinTransformer/storage/releases/download/v1.0.2/"
    "cascade_mask_rcnn_swin_base_patch4_window7.pth"
)


def check_mmdet(settings: DetectSettings) -> None:
    """The checkpoint comes last, since it may be a long download."""
    require_packages()
    config_path(settings)
    checkpoint_path(settings)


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


def checkpoint_path(settings: DetectSettings) -> Path:
    if not is_url(settings.model) and not Path(settings.model).expanduser().is_file():
        raise SettingError(
            "detect.model",
            f"there is no file {settings.model}.",
            f"With detect.backend: mmdet, give a checkpoint's path or URL, such as {PUBLISHED}",
        )
    return fetch_checkpoint("detect.model", settings.model)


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
