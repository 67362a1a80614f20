"""Write one run's plan: python -m stages.plan RUN."""

import sys

from vstory.experiment.entry import stage
from vstory.experiment.planning import write_plan

with stage():
    write_plan(sys.argv[1])
