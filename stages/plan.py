"""Write one run's plan: python -m stages.plan RUN."""

import sys

from vstory.pipeline.entry import stage
from vstory.pipeline.plans import write_plan

with stage():
    write_plan(sys.argv[1])
