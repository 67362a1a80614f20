import base64
import io

import PIL.Image
import pytest

from vstory.core.files import hash_file
from vstory.data.records import Image
from vstory.report.embedding import read_thumbnails, write_thumbnails


@pytest.mark.parametrize(("megabytes", "least_edge"), [(24, 512), (0.05, 120), (0.01, 40)])
def test_real_photos_shrink_to_fit_their_share(real_data, tmp_path, megabytes, least_edge):
    root, path = real_data / "vist/images", tmp_path / "thumbnails.jsonl"
    images = [
        Image(id=file.name, path=file.name, hash=hash_file(file), width=0, height=0)
        for file in sorted(root.iterdir())[:10]
    ]
    write_thumbnails(path, root, images, megabytes=megabytes)
    urls = dict(read_thumbnails(path))
    assert urls.keys() == {image.hash for image in images}
    assert sum(map(len, urls.values())) <= megabytes * 1e6
    for url in urls.values():
        picture = PIL.Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
        assert max(picture.size) >= least_edge
