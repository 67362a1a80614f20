"""Measure how well each character feature tells the labelled characters apart."""

from vstory.core import paths
from vstory.data.records import IMAGES, SEQUENCES, Image, Sequence, read_records
from vstory.features.store import Store
from vstory.pipeline.analyses import measure_features
from vstory.pipeline.entry import read_graph, stage
from vstory.report.analyses import write_probe
from vstory.report.panels import write_panels

with stage():
    # By the graph, since a store that no stage makes any more may still be on disk.
    has_faces = "insightface" in read_graph()["encode"]
    probe = measure_features(
        read_records(paths.CORPUS / IMAGES, Image),
        read_records(paths.CORPUS / SEQUENCES, Sequence),
        Store(paths.store("regions")),
        Store(paths.store("insightface")) if has_faces else None,
    )
    panel = write_probe(paths.PROBE, probe)
    write_panels(paths.PROBE_PANEL, [panel])
    print(panel.as_markdown("#"))
