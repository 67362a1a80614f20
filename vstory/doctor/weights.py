"""Finding out whether the pretrained weights can be had, without downloading them."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.request import Request, urlopen

from vstory.core.errors import InputError
from vstory.doctor.findings import Finding, size
from vstory.doctor.needs import Needs
from vstory.runtime.hub import loading
from vstory.vision.cascade.checkpoint_file import checkpoint_path, config_path, require_packages
from vstory.vision.checkpoints import download_path, is_url
from vstory.vision.settings import DetectSettings

_FILES = ["model.safetensors", "model.safetensors.index.json"]
_FILES += ["pytorch_model.bin", "pytorch_model.bin.index.json"]
_SECONDS_OF_SILENCE = 20


def check(needs: Needs) -> Iterator[Finding]:
    if needs.mmdet:
        cure = "Check the URL and your connection, or give the file's path in detect.model."
        yield Finding.of("detect.model", partial(_mmdet, needs.mmdet), cure)
    trials = [partial(_model, setting, name) for setting, name in needs.models.items()]
    with ThreadPoolExecutor(len(trials) or 1) as pool:
        yield from pool.map(partial(Finding.of, cure="Correct the setting."), needs.models, trials)


def _model(setting: str, name: str) -> str:
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    with loading(setting, name):
        if (folder := Path(name)).is_dir() or folder.is_absolute():
            if not (folder / "config.json").is_file():
                raise FileNotFoundError("There is no config.json in it.")
            if any((folder / file).is_file() for file in _FILES):
                return f"{name} is a folder with weights"
        elif any(isinstance(try_to_load_from_cache(name, file), str) for file in _FILES):
            return f"{name} is in the cache"
        else:
            for file in _FILES:
                try:
                    found = get_hf_file_metadata(
                        hf_hub_url(name, file), timeout=_SECONDS_OF_SILENCE
                    )
                except EntryNotFoundError:
                    continue
                is_whole = not file.endswith(".json")
                return _to_download(name, found.size if is_whole else None, constants.HF_HUB_CACHE)
        raise FileNotFoundError("It has no weights.")


def _mmdet(settings: DetectSettings) -> str:
    require_packages()
    config_path(settings)
    if is_url(settings.model) and not (target := download_path(settings.model)).is_file():
        return downloadable(target.name.partition("-")[2], settings.model, target)
    return f"{checkpoint_path(settings)} is a checkpoint"


def downloadable(name: str, url: str, target: Path) -> str:
    """Ask for a file's first byte: unlike HEAD, that works with signed links."""
    request = Request(url, headers={"Range": "bytes=0-0"})
    with urlopen(request, timeout=_SECONDS_OF_SILENCE) as response:
        if response.headers.get_content_type() == "text/html":
            raise ValueError(f"{url} is a web page")
        whole = response.headers.get("Content-Range", "").rpartition("/")[2]
        return _to_download(name, int(whole) if whole.isdecimal() else response.length, target)


def _to_download(name: str, count: int | None, target: Path | str) -> str:
    folder = next(p for p in (Path(target), *Path(target).absolute().parents) if p.is_dir())
    if count and count > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{name} needs {size(count)}, but {folder} has {size(free)} free.", "Free some space."
        )
    return f"{name} can be downloaded" + (f" ({size(count)})" if count else "")
