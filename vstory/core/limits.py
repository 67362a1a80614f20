"""The limits on what is read."""

# Each of these is the default of a setting.
MAX_IMAGES = 64  # in a sequence
MAX_MEGAPIXELS = 200
MAX_STORY_WORDS = 2000  # what METEOR aligns

MAX_FILE_MB = 1000  # of a text file
MAX_STORY_FILE_MB = 10  # of a file that holds one story
MAX_NESTING = 100  # levels of JSON
MAX_ID_LENGTH = 1000
