"""Finding and loading models by name: a folder, or `NAME@REVISION` on huggingface.co."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from vstory.core.errors import InputError, SettingError

log = logging.getLogger(__name__)

T = TypeVar("T")

# The commit that the tracker was fitted to. It checks the weights, so another commit may stand in.
TRACKER_ENCODER = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"

_commits: dict[str, str] = {}  # by name. A process asks once, so that it never mixes two


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


@contextmanager
def loading(setting: str, name: str) -> Iterator[None]:
    """Turn whatever a hub client or a weights reader raises into one message."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except ImportError as error:
        reason = re.split(r"(?<=\.)\s", " ".join(str(error).split()))[0]
        raise SettingError(
            setting,
            f"'{name}' needs a package that is not installed. {reason}",
            "Install that package with pip, or choose another model.",
        ) from error
    except Exception as error:
        raise SettingError(
            setting,
            f"can't load '{name}'. {first_line(error)}",
            "Check the name and your connection to huggingface.co, or give a folder that "
            "holds the model's config.json and model.safetensors.",
        ) from error


def is_folder(name: str) -> bool:
    return Path(name).is_dir() or Path(name).is_absolute()


def split_revision(name: str) -> tuple[str, str | None]:
    """`NAME@REVISION` as its two parts. A folder has no revision, whatever it is called."""
    if is_folder(name):
        return name, None
    repository, _, revision = name.partition("@")
    return repository, revision or None


def pinned(setting: str, name: str) -> str:
    """`NAME@COMMIT`, which loads the same files at any later time. A folder stays as it is."""
    if is_folder(name):
        return name
    with loading(setting, name):
        return f"{split_revision(name)[0]}@{_commit(name)}"


def use_commits(pins: Mapping[str, str]) -> None:
    """From now on, let each of these names stand for what `pinned` once gave for it."""
    for name, recorded in pins.items():
        if commit := split_revision(recorded)[1]:
            _commits[name] = commit


def load_pretrained(loader: Callable[..., T], setting: str, name: str, **options: Any) -> T:
    """Call a loader such as `AutoTokenizer.from_pretrained` on a folder or on `NAME@REVISION`."""
    with loading(setting, name):
        if is_folder(name):
            return loader(name, **options)
        repository, _ = split_revision(name)
        return loader(repository, revision=_served_revision(repository, _commit(name)), **options)


def fetch_config(setting: str, name: str, file: str = "config.json") -> dict[str, Any]:
    """Read a model's configuration. It shows, without torch, whether the model can be had."""
    from huggingface_hub import hf_hub_download

    with loading(setting, name):
        if is_folder(name):
            return json.loads((Path(name) / file).read_bytes())
        if name.startswith("timm/"):
            load_pretrained(hf_hub_download, setting, name, filename=_first_file(name))
            return {}
        path = load_pretrained(hf_hub_download, setting, name, filename=file)
        return json.loads(Path(path).read_bytes())


def _first_file(repository: str) -> str:
    """The file that every load needs. timm knows its own models, and fetches only their weights."""
    return "model.safetensors" if repository.startswith("timm/") else "config.json"


def _commit(name: str) -> str:
    """The commit that `NAME` or `NAME@REVISION` stands for."""
    from huggingface_hub import hf_hub_download

    repository, revision = split_revision(name)
    if revision and re.fullmatch(r"[0-9a-f]{40}", revision):
        return revision
    if name not in _commits:
        # The cache, which also answers offline, keeps each file in a folder named after its commit.
        file = hf_hub_download(repository, _first_file(repository), revision=revision)
        _commits[name] = Path(file).parent.name
    return _commits[name]


@cache
def _served_revision(repository: str, commit: str) -> str:
    """What to ask the hub for, to get this commit. Many mirrors serve only the main branch."""
    from huggingface_hub import (
        ResolvedRevision,
        get_hf_file_metadata,
        hf_hub_url,
        try_to_load_from_cache,
    )

    file = _first_file(repository)

    def served_commit(revision: str) -> str | None:
        with suppress(Exception):  # offline, for one: the load itself then reads the cache
            return get_hf_file_metadata(hf_hub_url(repository, file, revision=revision)).commit_hash
        return None

    if served_commit(commit) == commit:
        return commit
    main = served_commit("main")
    if main != commit:
        if not main or isinstance(try_to_load_from_cache(repository, file, revision=commit), str):
            return commit
        fault = f"The hub or mirror doesn't serve commit {commit}. Its main branch is at {main}."
        if f"{repository}@{commit}" != TRACKER_ENCODER:
            raise FileNotFoundError(fault)
        log.warning("warning: %s: %s Taking that one.", repository, fault)
    # transformers would turn a plain "main" back into the hash that this mirror refuses.
    return ResolvedRevision(resolved="main")


class Reloaded:
    """Pickles as the arguments that it was made with: a cluster's worker loads its own weights."""

    _made_with: tuple[Any, ...]

    def __new__(cls, *arguments: Any) -> Self:
        instance = super().__new__(cls)
        instance._made_with = arguments
        return instance

    def __reduce__(self) -> tuple[type[Self], tuple[Any, ...]]:
        return type(self), self._made_with
