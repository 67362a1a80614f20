"""An image encoder with no weights."""

import numpy as np
import PIL.Image


class Thumbnail:
    """The colours of a 3 by 4 grid. They tell drawn people apart, as faces do real ones."""

    def encode(self, images: list[PIL.Image.Image]) -> list[np.ndarray]:
        return [np.asarray(image.resize((3, 4))).ravel() / 255 for image in images]
