"""Where the stages put things, relative to the project. dvc.yaml names the same paths."""

from pathlib import Path

PARAMS = Path("params.yaml")
GRAPH = Path("graph.yaml")
FINGERPRINTS = Path("data/fingerprints")
COMMITS = FINGERPRINTS / "models.json"  # the commit of each model on the hub
SAMPLE = Path("data/sample")
CORPUS = Path("data/corpus")
BOXES = Path("data/detect.h5")
GIVEN = Path("data/given.jsonl")
FACES = Path("data/faces.h5")
TRACKS = Path("data/tracks/appearances.json")
SHEETS = Path("results/cast")
MODELS = Path("data/models")
PROBE = Path("results/probe.json")
CONTROLS = Path("data/controls.json")
THUMBNAILS = Path("data/thumbnails.jsonl")
PROBE_PANEL = Path("data/insights/probe.json")
SCRATCH = Path("data/scratch")  # unfinished work, which no stage declares
RESULTS = Path("results")
PAGE = RESULTS / "report.html"


def store(name: str) -> Path:
    return Path(f"data/features/{name}.h5")


def fingerprint(stage: str) -> Path:
    return FINGERPRINTS / f"{stage}.json"


def test_plan(run: str) -> Path:
    return Path(f"data/plans/{run}.test.json")


def plan(run: str) -> Path:
    return Path(f"data/plans/{run}.json")


def bundle(run: str, seed: int) -> Path:
    return MODELS / f"{run}-{seed}"


def curves(run: str, seed: int) -> Path:
    return RESULTS / f"curves/{run}-{seed}.csv"


def steps(run: str, seed: int) -> Path:
    return RESULTS / f"steps/{run}-{seed}.csv"


def insight(run: str, seed: int) -> Path:
    return Path(f"data/insights/{run}-{seed}.json")


def analysis_panels(run: str) -> Path:
    return Path(f"data/insights/{run}.analyses.json")


def stories(run: str, seed: int) -> Path:
    return RESULTS / f"stories/{run}-{seed}.jsonl"


def xent(run: str, seed: int) -> Path:
    return Path(f"data/xent/{run}-{seed}.json")


def scores(run: str, seed: int) -> Path:
    return Path(f"data/scores/{run}-{seed}.json")


def checkpoints(run: str, seed: int) -> Path:
    return SCRATCH / f"train/{run}-{seed}"
