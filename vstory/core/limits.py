"""The default limits on what is read. Each is also a setting."""

MAX_IMAGES = 64  # in a sequence
MAX_MEGAPIXELS = 200
