"""What the runs in params.yaml will need."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from vstory.core.components import is_component
from vstory.core.params import Params
from vstory.core.settings import ComputeSettings, RuntimeSettings
from vstory.corpus.settings import SAMPLE_DIR
from vstory.experiment.graph import needed_stores
from vstory.experiment.validation import read_runs, read_section
from vstory.features.table import store_table
from vstory.metrics.neural.metrics import NEURAL_METRICS
from vstory.metrics.settings import ScoreSettings
from vstory.vision.settings import DetectSettings, FaceSettings


@dataclass(frozen=True)
class Needs:
    """The defaults are what any run needs, for use outside a project."""

    runtime: RuntimeSettings = field(default_factory=RuntimeSettings)
    compute: ComputeSettings = field(default_factory=ComputeSettings)
    models: dict[str, str] = field(default_factory=dict)  # hub names or folders, by setting
    mmdet: DetectSettings | None = None
    faces: FaceSettings | None = None
    data: Path | None = None  # the data set's folder, unless the sample is drawn
    stores: frozenset[str] = frozenset()
    gpt_bundles: int = 0

    @classmethod
    def of(cls, params: Params) -> Self:
        stores, table = needed_stores(params), store_table(params)
        runs = {name: run for name, run in read_runs(params).items() if not run.predictions}
        sections = [section for name in stores for section in table[name].sections]
        detect, faces = params.read("detect", DetectSettings), params.read("faces", FaceSettings)
        others = ["faces", "lstm", "lora", *["detect"] * (detect.backend != "transformers")]
        models = {
            f"{s}.model": read_section(params, s)["model"] for s in sections if s not in others
        }
        for name, run in runs.items():
            settings = read_section(params, run.family) | run.settings
            if run.family not in others and not settings.get("endpoint"):
                owner = f"runs.{name}.settings" if "model" in run.settings else run.family
                models[f"{owner}.model"] = settings["model"]
        score = params.read("score", ScoreSettings)
        for metric in NEURAL_METRICS:
            if metric.name in score.metrics:
                default = metric.Settings.model_fields["model"].default
                own = score.settings.get(metric.name, {})
                models[f"score.settings.{metric.name}.model"] = own.get("model", default)
        data, seeds = params.read("corpus.dir", str), len(params.read("seeds", list[int]))
        return cls(
            runtime=params.read("runtime", RuntimeSettings),
            compute=params.read("compute", ComputeSettings),
            models={key: model for key, model in models.items() if not is_component(model)},
            mmdet=detect if "detect" in stores and detect.backend == "mmdet" else None,
            faces=faces if "faces" in stores and faces.backend == "insightface" else None,
            data=None if data == SAMPLE_DIR else Path(data),
            stores=frozenset(stores),
            gpt_bundles=sum(run.family == "gpt" for run in runs.values()) * seeds,
        )
