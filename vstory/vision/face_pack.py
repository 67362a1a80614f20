"""Finding, fetching and loading an insightface pack. Nothing here imports torch."""

import os
import sys
import tempfile
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from vstory.core.errors import InputError, SettingError
from vstory.vision.settings import FaceSettings

VARIABLE, DEFAULT_PACK = "VSTORY_FACE_PACK", "buffalo_l"
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_TASKS = ("detection", "recognition")
_NAMED_PACKS = "~/.insightface/models"  # where insightface itself keeps them
_CONTENTS = (
    "A pack is a folder that holds a detector and a recogniser, such as det_10g.onnx and "
    "w600k_r50.onnx."
)


def check_faces(settings: FaceSettings, device: str = "auto") -> None:
    """Refuse now what would stop the faces stage later. A named pack is downloaded."""
    if settings.backend == "insightface":
        start_pack(settings, device)


def start_pack(settings: FaceSettings, device: str) -> tuple[Any, bool]:
    """The pack, and whether it is on a GPU, where it has then run once."""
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
                f"onnxruntime fails on the GPU. {_reason(error)}",
                f"{cure}; or put onnxruntime in its place, to find faces on the CPU.",
            ) from error
    return pack, on_gpu


def choose_provider(device: str) -> str:
    _require_insightface()
    import onnxruntime

    has_cuda = CUDA in onnxruntime.get_available_providers()
    if device == "cuda" and not has_cuda:
        raise SettingError(
            "runtime.device",
            "is cuda, but this onnxruntime can't use a GPU.",
            "Run `pip uninstall onnxruntime && pip install onnxruntime-gpu`, or set "
            "runtime.device: auto to find faces on the CPU.",
            "Run `pip uninstall onnxruntime && pip install onnxruntime-gpu`, or pass --device "
            "auto.",
        )
    return CUDA if has_cuda and device != "cpu" else CPU


def load_pack(settings: FaceSettings, provider: str) -> Any:
    """insightface's `FaceAnalysis`, with the pack's detector and recogniser alone."""
    _require_insightface()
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
        raise _bad_pack(settings, f"{folder} holds no face detector.", _CONTENTS) from None
    except Exception as error:
        raise _bad_pack(
            settings, f"can't load {folder}. {_reason(error)}", f"Fetch the pack again. {_CONTENTS}"
        ) from error
    if "recognition" not in pack.models:
        raise _bad_pack(settings, f"{folder} holds no face recogniser.", _CONTENTS)
    if not pack.det_model.use_kps:
        raise _bad_pack(
            settings, f"the detector in {folder} gives no landmarks to align faces by.", _CONTENTS
        )
    pack.prepare(det_thresh=settings.min_score, det_size=(settings.size, settings.size))
    return pack


def _require_insightface() -> None:
    try:
        import insightface  # noqa: F401
    except ImportError as error:
        cure = (
            "Install vstory again with its extra `faces` (in its source, `pip install '.[faces]'`)"
        )
        if ".so" in str(error):
            cure = "Install what OpenCV needs (on Debian, `apt-get install libgl1 libglib2.0-0`)"
        raise SettingError(
            "faces.backend",
            f"can't import insightface. {_reason(error)}",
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


def _bad_pack(settings: FaceSettings, fault: str, cure: str) -> InputError:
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
        raise _bad_pack(settings, f"{folder} holds no .onnx file.", _CONTENTS)
    if models != folder:
        raise _bad_pack(
            settings,
            f"the .onnx files are not in {folder}, but in {models}.",
            "Move them up, or name that folder.",
        )
    return folder


def _models_folder(folder: Path) -> Path | None:
    files = sorted(folder.glob("*.onnx")) or sorted(folder.glob("*/[!.]*.onnx"))
    return files[0].parent if files else None


def _download(settings: FaceSettings, name: str, folder: Path) -> None:
    """Beside the folder first, since insightface takes a half-unpacked pack for a whole one."""
    from insightface.utils import storage

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        try:
            with redirect_stdout(sys.stderr):
                unpacked = Path(storage.ensure_available("models", name, root=scratch))
        except Exception as error:
            raise _bad_pack(
                settings,
                f"can't download the face pack '{name}'. {_reason(error)}",
                f"Check the name and your connection, or unzip the pack into {folder}, or name "
                f"its folder in ${VARIABLE}. {_CONTENTS}",
            ) from error
        # Some published archives hold their files in a folder of their own.
        (_models_folder(unpacked) or unpacked).rename(folder)


def _reason(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]
