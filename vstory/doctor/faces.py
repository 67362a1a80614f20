"""Trying the face pack as the faces stage will: in a process without torch."""

from collections.abc import Iterator
from functools import partial

from vstory.doctor.findings import Finding
from vstory.doctor.needs import Needs
from vstory.doctor.weights import downloadable
from vstory.vision.face_pack import CUDA, choose_provider, pending_download, start_pack


def check(needs: Needs) -> Iterator[Finding]:
    if not needs.faces:
        return
    device = needs.runtime.device
    provider = choose_provider(device)
    if folder := pending_download(needs.faces):
        from insightface.utils.storage import model_zoo_download_url

        url = model_zoo_download_url(f"{folder.name}.zip")
        cure = f"Check the name and your connection, or unzip the pack into {folder}."
        yield Finding.of("faces.pack", partial(downloadable, folder.name, url, folder), cure)
        cure = "`dvc repro` downloads the pack and tries it before any long work."
        yield Finding("warning", "faces", f"{provider} is untried, for lack of the pack.", cure)
        return
    pack, on_gpu = start_pack(needs.faces, device)
    if provider == CUDA and not on_gpu:
        cure = "Check the driver, and that it is built for torch's CUDA (docs/install.md)."
        yield Finding("warning", "faces", "onnxruntime-gpu starts on the CPU.", cure)
    else:
        yield Finding("ok", "faces", f"{pack.model_dir} starts on {'cuda' if on_gpu else 'cpu'}")
