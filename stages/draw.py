"""Draw the synthetic sample."""

from pathlib import Path

from vstory.data.sample import write_sample
from vstory.data.settings import SAMPLE_DIR, SampleSettings
from vstory.pipeline.entry import stage

with stage() as params:
    write_sample(Path(SAMPLE_DIR), params.read("sample", SampleSettings))
