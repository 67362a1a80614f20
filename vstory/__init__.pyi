from vstory.core.errors import InputError as InputError
from vstory.core.settings import Settings as Settings
from vstory.data.reader import Reader as Reader
from vstory.features.store import open_store as open_store
from vstory.models.gpt.coherence import coherence_loss as coherence_loss
from vstory.models.gpt.model import GptStoryteller as GptStoryteller
from vstory.models.losses import Loss as Loss
from vstory.models.losses import Phase as Phase
from vstory.models.losses import States as States
from vstory.models.storyteller import Storyteller as Storyteller
from vstory.models.storyteller import TokenStoryteller as TokenStoryteller
from vstory.telling.telling import cast as cast
from vstory.telling.telling import load as load
from vstory.telling.telling import tell as tell

__version__: str
