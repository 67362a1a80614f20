"""Measure how well each character feature tells the labelled characters apart."""

from vstory.analysis.probe import measure_features
from vstory.core import paths
from vstory.corpus.records import Image, Sequence, read_records
from vstory.corpus.stored import IMAGES, SEQUENCES
from vstory.experiment.entry import read_graph, stage
from vstory.report.panels import write_panels
from vstory.report.probe import write_probe
from vstory.store.reader import Store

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
