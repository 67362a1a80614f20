"""Write a story for every test sequence: python -m stages.generate RUN SEED."""

import sys

from vstory.experiment.entry import stage
from vstory.experiment.generating import generate_run

with stage() as params:
    generate_run(sys.argv[1], int(sys.argv[2]), params)
