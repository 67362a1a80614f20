from vstory.core.errors import InputError as InputError
from vstory.metrics.base import StoryMetric as StoryMetric
from vstory.metrics.characters import character_match as character_match
from vstory.scoring.api import score as score
