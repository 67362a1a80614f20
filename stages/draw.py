"""Draw the synthetic sample."""

from pathlib import Path

from vstory.corpus.sample.writer import write_sample
from vstory.corpus.settings import SAMPLE_DIR, SampleSettings
from vstory.experiment.entry import stage

with stage() as params:
    write_sample(Path(SAMPLE_DIR), params.read("sample", SampleSettings))
