"""Finding faces, each with a vector that says whose it is, with an insightface pack. No torch."""

import logging
import os
import sys
import tempfile
import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from vstory.core.boxes import Box
from vstory.core.errors import InputError, SettingError
from vstory.core.files import hash_file, hash_text
from vstory.core.hub import Reloaded, first_line
from vstory.vision.settings import FaceSettings

log = logging.getLogger(__name__)

VARIABLE, DEFAULT_PACK = "VSTORY_FACE_PACK", "buffalo_l"
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_TASKS = ("detection", "recognition")
_NAMED_PACKS = "~/.insightface/models"  # where insightface itself keeps them
_CONTENTS = (
    "A pack is a folder that holds a detector and a recogniser, such as det_10g.onnx and "
    "w600k_r50.onnx."
)
_MOST_OBLONG = 16  # insightface would scale a thinner strip down to no pixels


@dataclass(frozen=True)
class Face:
    box: Box
    embedding: np.ndarray | None = None  # of length 1; a data set's own faces have none
    score: float = 1


class FaceModel(Reloaded):
    def __init__(self, settings: FaceSettings, device: str) -> None:
        self.settings = settings
        self._pack, on_gpu = start_pack(settings, device)
        self.device = "cuda" if on_gpu else "cpu"
        reason = " (onnxruntime found no GPU)" if device == "auto" and not on_gpu else ""
        log.info("Finding faces on %s%s.", self.device, reason)
        self.name = Path(self._pack.model_dir).name
        files = sorted(hash_file(Path(model.model_file)) for model in self._pack.models.values())
        self.weights = hash_text("".join(files))[:16]
        self.preprocessing = f"faces at {settings.size} from score {settings.min_score:g}"
        self.width: int = self._pack.models["recognition"].output_shape[1]

    def find(self, image: PIL.Image.Image) -> list[Face]:
        """The faces in an RGB image. A box may reach over the image's edge."""
        # The detector misses a face that fills the image, until there is room around it.
        return self._find(image, margin=0) or self._find(image, margin=min(image.size) // 2)

    def _find(self, image: PIL.Image.Image, margin: int) -> list[Face]:
        width, height = (max(edge, max(image.size) // _MOST_OBLONG) for edge in image.size)
        padded = image.crop((-margin, -margin, width + margin, height + margin))
        bgr = np.ascontiguousarray(np.asarray(padded)[:, :, ::-1])
        return [
            Face(Box(*(face.bbox - margin).tolist()), face.normed_embedding, float(face.det_score))
            for face in self._pack.get(bgr)
        ]


def check_faces(settings: FaceSettings, device: str = "auto") -> None:
    """Refuse now what would stop the faces stage later. A named pack is downloaded."""
    if settings.backend == "insightface":
        start_pack(settings, device)


def start_pack(settings: FaceSettings, device: str) -> tuple[Any, bool]:
    """Load the pack. Also returns whether it is on a GPU, where it has then run once."""
    pack = load_pack(settings, choose_provider(device))
    sessions = [model.session for model in pack.models.values()]
    # onnxruntime moves to the CPU by itself when CUDA fails, at the start or at any call.
    on_gpu = all(CUDA in session.get_providers() for session in sessions)
    for session in sessions:
        session.disable_fallback()
    cure = "Check the driver, and that onnxruntime-gpu is built for torch's CUDA (docs/install.md)"
    if device == "cuda" and not on_gpu:
        raise SettingError(
            "runtime.device",
            "is cuda, but onnxruntime could not start on a GPU.",
            f"{cure}; or set runtime.device: auto to find faces on the CPU.",
        )
    if on_gpu:
        try:  # a missing cuDNN or kernel shows only at the first convolution
            pack.get(np.zeros((settings.size, settings.size, 3), np.uint8))
        except Exception as error:
            raise SettingError(
                "faces.backend",
                f"onnxruntime fails on the GPU. {first_line(error)}",
                f"{cure}; or put onnxruntime in its place, to find faces on the CPU.",
            ) from error
    return pack, on_gpu


def choose_provider(device: str) -> str:
    _require_insightface()
    import onnxruntime

    has_cuda = CUDA in onnxruntime.get_available_providers()
    if device == "cuda" and not has_cuda:
        cure = "Run `pip uninstall onnxruntime && pip install onnxruntime-gpu`"
        raise SettingError(
            "runtime.device",
            "is cuda, but this onnxruntime can't use a GPU.",
            f"{cure}, or set runtime.device: auto to find faces on the CPU.",
            f"{cure}, or pass --device auto.",
        )
    return CUDA if has_cuda and device != "cpu" else CPU


def load_pack(settings: FaceSettings, provider: str) -> Any:
    """insightface's `FaceAnalysis`, with the pack's detector and recogniser alone."""
    import onnxruntime
    from insightface.app import FaceAnalysis

    # Its calls to scikit-image are no news that a user can act on.
    warnings.filterwarnings("ignore", category=FutureWarning, module="insightface")
    folder = _locate(settings)
    options = onnxruntime.SessionOptions()
    threads = os.environ.get("OMP_NUM_THREADS", "")  # which onnxruntime ignores, unlike torch
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    try:
        with redirect_stdout(sys.stderr):
            pack = FaceAnalysis(
                str(folder),
                allowed_modules=_TASKS,
                providers=list(dict.fromkeys([provider, CPU])),
                sess_options=options,
                static_shape_sessions=False,  # one session per model, whose device can be checked
            )
    except AssertionError:
        raise _bad_pack(settings, f"{folder} holds no face detector.") from None
    except Exception as error:
        raise _bad_pack(
            settings,
            f"can't load {folder}. {first_line(error)}",
            f"Fetch the pack again. {_CONTENTS}",
        ) from error
    if "recognition" not in pack.models:
        raise _bad_pack(settings, f"{folder} holds no face recogniser.")
    if not pack.det_model.use_kps:
        raise _bad_pack(settings, f"the detector in {folder} gives no landmarks to align faces by.")
    pack.prepare(det_thresh=settings.min_score, det_size=(settings.size, settings.size))
    return pack


def _require_insightface() -> None:
    try:
        import insightface  # noqa: F401
    except ImportError as error:
        cure = "Install vstory's extra `faces` (in its source, `pip install '.[faces]'`)"
        if ".so" in str(error):
            cure = "Install what OpenCV needs (on Debian, `apt-get install libgl1 libglib2.0-0`)"
        raise SettingError(
            "faces.backend",
            f"can't import insightface. {first_line(error)}",
            f"{cure}, or set faces.backend: given if the data set has face boxes.",
            f"{cure}, or pass --no-faces.",
        ) from error


def pack_folder(settings: FaceSettings) -> tuple[Path, str | None]:
    """The pack's folder, and its name if it is one that insightface downloads."""
    name = settings.pack or os.environ.get(VARIABLE) or DEFAULT_PACK
    folder = Path(name).expanduser()
    if folder.exists() or folder.name != name:
        return folder, None
    return Path(_NAMED_PACKS).expanduser() / name, name


def pending_download(settings: FaceSettings) -> Path | None:
    """The folder that a named pack will be downloaded into, if it is not there yet."""
    folder, name = pack_folder(settings)
    return folder if name and not folder.exists() else None


def has_face_pack() -> bool:
    """Say whether faces can be found with no download, or the user has named a pack."""
    is_installed = find_spec("insightface") is not None and not pending_download(FaceSettings())
    return bool(os.environ.get(VARIABLE)) or is_installed


def _bad_pack(settings: FaceSettings, fault: str, cure: str = _CONTENTS) -> InputError:
    if not settings.pack and os.environ.get(VARIABLE):
        return InputError(f"${VARIABLE}: {fault}", cure)
    return SettingError("faces.pack", fault, cure)


def _locate(settings: FaceSettings) -> Path:
    folder, name = pack_folder(settings)
    if name and not folder.exists():
        _download(settings, name, folder)
    if not folder.is_dir():
        raise _bad_pack(settings, f"{folder} is no folder.", f"Correct the path. {_CONTENTS}")
    models = _models_folder(folder)
    if models is None:
        raise _bad_pack(settings, f"{folder} holds no .onnx file.")
    if models != folder:
        fault = f"the .onnx files are not in {folder}, but in {models}."
        raise _bad_pack(settings, fault, "Move them up, or name that folder.")
    return folder


def _models_folder(folder: Path) -> Path | None:
    files = sorted(folder.glob("*.onnx")) or sorted(folder.glob("*/[!.]*.onnx"))
    return files[0].parent if files else None


def _download(settings: FaceSettings, name: str, folder: Path) -> None:
    """Download beside the folder, since insightface takes a half-unpacked pack for a whole one."""
    from insightface.utils import storage

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        try:
            with redirect_stdout(sys.stderr):
                unpacked = Path(storage.ensure_available("models", name, root=scratch))
        except Exception as error:
            raise _bad_pack(
                settings,
                f"can't download the face pack '{name}'. {first_line(error)}",
                f"Check the name and your connection, or unzip the pack into {folder}, or name "
                f"its folder in ${VARIABLE}. {_CONTENTS}",
            ) from error
        # Some published archives hold their files in a folder of their own.
        (_models_folder(unpacked) or unpacked).rename(folder)
