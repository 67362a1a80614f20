"""Write one run's plan: python -m stages.plan RUN."""

import sys

from vstory.core import paths
from vstory.core.settings import Settings
from vstory.experiment.entry import stage
from vstory.experiment.plans import Plan
from vstory.models.gpt.settings import GptSettings, TapmSettings, VclSettings
from vstory.models.lstm.settings import LstmSettings
from vstory.models.settings import Recipe, Run, XentSettings
from vstory.models.vlm.settings import VlmSettings

SECTIONS: dict[str, type[Settings]] = {
    "gpt": GptSettings,
    "lstm": LstmSettings,
    "vlm": VlmSettings,
    "xent": XentSettings,
    "vcl": VclSettings,
    "tapm": TapmSettings,
}

with stage() as params:
    name = sys.argv[1]
    run = params.read(f"runs.{name}", Run)
    family, objective = (
        params.read(section, SECTIONS[section]).model_dump(mode="json")
        for section in (run.family, run.objective)
    )
    Plan.make(Recipe(run=run, family=family, objective=objective)).write(paths.plan(name))
