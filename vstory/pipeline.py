"""What the stages of a project from the first release import: enough to ask for an upgrade."""

import sys

from vstory.project import pin

__path__: list[str] = []
sys.modules[f"{__name__}.pin"] = pin
