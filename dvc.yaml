# Every stage is a script in stages/. Its deps name the code that it runs, and a test keeps them
# complete. docs/architecture.md draws the graph.
stages:
  draw:
    foreach: ${stages.draw}
    do:
      desc: Draw the synthetic sample.
      cmd: python -m stages.draw
      deps: [stages/draw.py, vstory/core, vstory/corpus/sample, vstory/corpus/appearances.py,
             vstory/corpus/folder_index.py, vstory/corpus/listing.py, vstory/corpus/records.py,
             vstory/corpus/settings.py,
             vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
      params: [sample]
      outs: [data/sample]

  prepare:
    desc: Read and check the data set.
    cmd: python -m stages.prepare
    deps: ["${corpus.dir}",
           stages/prepare.py, vstory/core, vstory/corpus,
           vstory/text/normalise.py, vstory/text/story_filter.py,
           vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
    params: [corpus]
    outs: [data/corpus/images.jsonl, data/corpus/sequences.jsonl, data/corpus/stories.jsonl]

  boxes:
    foreach: ${stages.boxes}
    do:
      desc: Note the data set's own boxes of people and faces.
      cmd: python -m stages.boxes
      deps: [data/corpus/images.jsonl, data/corpus/sequences.jsonl,
             stages/boxes.py, vstory/core, vstory/pipeline/given.py, vstory/vision/assignment.py,
             vstory/corpus/records.py, vstory/corpus/stored.py,
             vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
      outs: [data/given.jsonl]

  oracle:
    foreach: ${stages.oracle}
    do:
      desc: Store who is shown in each image, from the labels.
      cmd: python -m stages.oracle
      deps: [data/corpus/images.jsonl, data/corpus/sequences.jsonl,
             stages/oracle.py, vstory/core, vstory/store, vstory/pipeline/slot_stores.py,
             vstory/pipeline/labels.py, vstory/pipeline/persons.py, vstory/vision/assignment.py,
             vstory/corpus/cast.py, vstory/corpus/records.py, vstory/corpus/stored.py,
             vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
      outs: [data/features/oracle.h5]

  detect:
    foreach: ${stages.detect}
    do:
      desc: Find the people and things in every image.
      cmd: python -m stages.detect
      deps: [data/corpus/images.jsonl, "${item.after}",
             stages/detect.py, vstory/core, vstory/store, vstory/pipeline/detection.py,
             vstory/vision/detector.py, vstory/vision/cascade, vstory/vision/checkpoints.py,
             vstory/pipeline/given.py, vstory/vision/assignment.py, vstory/vision/settings.py,
             vstory/corpus/image_files.py, vstory/corpus/records.py, vstory/corpus/stored.py,
             vstory/pipeline/extraction.py, vstory/pipeline/jobs.py, vstory/pipeline/cluster.py,
             vstory/pipeline/sources.py,
             vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
      params: [detect, corpus.dir, runtime]
      outs: [data/detect.h5]

  faces:
    foreach: ${stages.faces}
    do:
      desc: Find each person's face.
      cmd: python -m stages.faces
      deps: [data/corpus/images.jsonl, data/detect.h5, "${item.after}",
             stages/faces.py, vstory/core, vstory/store, vstory/pipeline/face_finding.py,
             vstory/vision/faces.py, vstory/vision/face_pack.py, vstory/pipeline/persons.py,
             vstory/pipeline/given.py, vstory/vision/assignment.py, vstory/vision/settings.py,
             vstory/corpus/image_files.py, vstory/corpus/records.py, vstory/corpus/stored.py,
             vstory/pipeline/extraction.py, vstory/pipeline/jobs.py, vstory/pipeline/cluster.py,
             vstory/pipeline/sources.py,
             vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
      params: [faces, corpus.dir, runtime]
      outs: [data/faces.h5]

  track:
    foreach: ${stages.track}
    do:
      desc: Work out who is who in every sequence.
      cmd: python -m stages.track
      deps: [data/corpus/images.jsonl, data/corpus/sequences.jsonl, data/detect.h5, "${item.after}",
             stages/track.py, vstory/core, vstory/corpus, vstory/store, vstory/vision/tracking,
             vstory/pipeline/tracking.py, vstory/pipeline/slot_stores.py, vstory/pipeline/labels.py,
             vstory/pipeline/persons.py, vstory/pipeline/sheets.py, vstory/report/contact_sheet.py,
             vstory/report/colours.py,
             vstory/vision/faces.py, vstory/vision/face_pack.py, vstory/vision/assignment.py,
             vstory/vision/settings.py,
             vstory/pipeline/extraction.py, vstory/pipeline/jobs.py, vstory/pipeline/cluster.py,
             vstory/pipeline/sources.py,
             vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
      params: [track, faces, corpus.dir, runtime]
      outs: [data/tracks/appearances.json, data/features/cast.h5, results/cast]

  encode:
    foreach: ${stores}
    do:
      desc: Encode every image, or its boxes, once.
      cmd: python -m stages.encode ${key}
      deps: [data/corpus/images.jsonl, "${item.after}",
             stages/encode.py, vstory/core, vstory/store, vstory/pipeline/encoding.py,
             vstory/vision/encoders.py, vstory/vision/regions.py, vstory/pipeline/persons.py,
             vstory/vision/settings.py,
             vstory/corpus/image_files.py, vstory/corpus/records.py, vstory/corpus/stored.py,
             vstory/pipeline/extraction.py, vstory/pipeline/jobs.py, vstory/pipeline/cluster.py,
             vstory/pipeline/sources.py,
             vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
      params: ["${item.section}", corpus.dir, runtime]
      outs: ["data/features/${key}.h5"]

  embed_text:
    foreach: ${stages.embed_text}
    do:
      desc: Store BERT's vectors of the training words and sentences.
      cmd: python -m stages.embed_text
      deps: [data/corpus,
             stages/embed_text.py, vstory/core, vstory/store, vstory/pipeline/text_vectors.py,
             vstory/text/bert.py, vstory/text/settings.py, vstory/text/words.py,
             vstory/text/normalise.py,
             vstory/corpus/records.py, vstory/corpus/stored.py,
             vstory/pipeline/extraction.py, vstory/pipeline/jobs.py, vstory/pipeline/cluster.py,
             vstory/pipeline/sources.py,
             vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
      params: [bert, runtime]
      outs: [data/features/words.h5, data/features/sentences.h5]

  probe:
    foreach: ${stages.probe}
    do:
      desc: Measure how well each feature tells characters apart.
      cmd: python -m stages.probe
      deps: [data/corpus, data/features/regions.h5, "${item.after}",
             stages/probe.py, vstory/pipeline/probing.py,
             vstory/report/probe.py, vstory/report/panels.py, vstory/report/tables.py,
             vstory/vision/assignment.py, vstory/vision/regions.py,
             vstory/core, vstory/corpus, vstory/metrics, vstory/store, vstory/text,
             vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
      params: [stores]
      outs: [results/probe.json, results/probe.md, data/insights/probe.json]

  plan:
    foreach: ${runs}
    do:
      desc: Note a run's settings, and hash its own stores and code, so that only it retrains.
      cmd: python -m stages.plan ${key}
      deps: [data/corpus, data/features,
             stages/plan.py, storytellers, vstory]
      params: ["runs.${key}", "${item.family}", "${item.objective}"]
      outs: ["data/plans/${key}.json"]

  train:
    desc: Train one run with one seed.
    matrix: {run: "${runs}", seed: "${seeds}"}
    cmd: python -m stages.train ${item.run} ${item.seed}
    deps: ["data/plans/${item.run}.json",
           stages/train.py, vstory/pipeline/training.py, vstory/training, vstory/models/bundle.py,
           vstory/pipeline/plans.py, vstory/pipeline/sources.py,
           vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py,
           vstory/core, vstory/corpus/settings.py]
    params: [runtime]
    outs: ["data/models/${key}", "results/curves/${key}.csv", "results/steps/${key}.csv"]

  generate:
    desc: Write a story for every test sequence.
    matrix: {run: "${runs}", seed: "${seeds}"}
    cmd: python -m stages.generate ${item.run} ${item.seed}
    deps: ["data/models/${key}", "data/plans/${item.run}.json", "${stages.tracks.after}",
           stages/generate.py, vstory/core, vstory/corpus, vstory/text,
           vstory/pipeline/generation.py, vstory/models/bundle.py, vstory/models/likelihood.py,
           vstory/pipeline/insights.py, vstory/report/insights.py,
           vstory/pipeline/plans.py, vstory/pipeline/sources.py,
           vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
    params: [decode, corpus.dir, runtime]
    outs: ["results/stories/${key}.jsonl", "data/xent/${key}.json", "data/insights/${key}.json"]

  score:
    desc: Score the stories, with the right images and with the wrong ones.
    matrix: {run: "${runs}", seed: "${seeds}"}
    cmd: python -m stages.score ${item.run} ${item.seed}
    deps: ["results/stories/${key}.jsonl", "data/xent/${key}.json", data/corpus, "${stages.tracks.after}",
           stages/score.py, vstory/pipeline/scoring.py, vstory/models/settings.py,
           vstory/core, vstory/corpus, vstory/metrics, vstory/text,
           vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
    params: [score, stages.track, decode.cast_bias, "runs.${item.run}"]
    outs: ["data/scores/${key}.json"]

  analyse:
    foreach: ${stages.analyse}
    do:
      desc: Find an LSTM's nearest sentences and words, and its word probabilities by beam size.
      cmd: python -m stages.analyse ${item}
      deps: ["data/models/${item}-${seeds[0]}", "data/plans/${item}.json",
             stages/analyse.py, vstory/pipeline/analysis.py, vstory/report/analyses.py,
             vstory/report/embedding.py, vstory/report/panels.py, vstory/report/tables.py,
             vstory/core, vstory/corpus, vstory/metrics, vstory/models, vstory/text,
             vstory/pipeline/plans.py, vstory/pipeline/sources.py,
             vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
      params: [seeds, decode, runtime]
      outs: ["results/analyses/${item}", "data/insights/${item}.analyses.json"]

  controls:
    desc: Score a constant story, a held-out one, and CM's floors.
    cmd: python -m stages.controls
    deps: [data/corpus, "${stages.tracks.after}",
           stages/controls.py, vstory/pipeline/scoring.py,
           vstory/core, vstory/corpus, vstory/metrics, vstory/text,
           vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
    params: [score, stages.track]
    outs: [data/controls.json]

  thumbnails:
    desc: Shrink the test images for the report page.
    cmd: python -m stages.thumbnails
    deps: [data/corpus/images.jsonl, data/corpus/sequences.jsonl,
           stages/thumbnails.py, vstory/core, vstory/report/thumbnails.py, vstory/report/embedding.py,
           vstory/corpus/image_files.py, vstory/corpus/records.py, vstory/corpus/stored.py,
           vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
    params: [corpus.dir]
    outs: [data/thumbnails.jsonl]

  report:
    desc: Gather the scores into tables, and everything into one page.
    cmd: python -m stages.report
    deps: [data/scores, data/controls.json, data/corpus, data/insights, data/thumbnails.jsonl,
           results/stories, results/curves, results/steps, "${stages.tracks.after}",
           stages/report.py, vstory/pipeline/reporting.py, vstory/report,
           vstory/core, vstory/corpus, vstory/metrics, vstory/text,
           vstory/pipeline/entry.py, vstory/pipeline/params.py, vstory/pipeline/paths.py]
    params: [runs, seeds, score, stages.track, stages.probe, stages.analyse,
             analyses]  # so that a change of analyses is validated
    outs: [results/report.html, results/scores.json, results/plots, results/table.txt,
           results/table.md, results/table.csv, results/table.tex, results/papers.md,
           results/papers.tex]
    metrics:
      - results/metrics.json: {cache: false}

plots:
  - results/curves:
      template: linear
      x: step
      y: [train_loss, val_loss]
      y_label: loss
  - results/steps:
      template: linear
      x: step
      y: train_loss
  - results/plots:
      template: bar_horizontal
      x: score
      y: system
