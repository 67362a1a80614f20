# Every stage is a script in stages/. It depends on its data and on its fingerprint: a file that
# stands for its code, its settings, its pretrained models and the files that its settings name.
# docs/architecture.md draws the graph.
vars: [graph.yaml]

stages:
  fingerprint:
    desc: Check params.yaml, and note what each stage's code, settings and files are now.
    cmd: python -m stages.fingerprint
    always_changed: true
    params:
      - params.yaml:
    outs:
      - data/fingerprints: {persist: true}

  draw:
    foreach: ${graph.draw}
    do:
      desc: Draw the synthetic sample.
      cmd: python -m stages.draw
      deps: [data/fingerprints/draw.json]
      outs: [data/sample]

  prepare:
    desc: Read and check the data set.
    cmd: python -m stages.prepare
    deps: [data/fingerprints/prepare.json, "${graph.data_set}"]
    outs: [data/corpus/images.jsonl, data/corpus/sequences.jsonl, data/corpus/stories.jsonl]

  boxes:
    foreach: ${graph.boxes}
    do:
      desc: Note the data set's own boxes of people and faces.
      cmd: python -m stages.extract boxes@${key}
      deps: ["data/fingerprints/boxes@${key}.json",
             data/corpus/images.jsonl, data/corpus/sequences.jsonl]
      outs: [data/given.jsonl]

  oracle:
    foreach: ${graph.oracle}
    do:
      desc: Store who is shown in each image, from the labels.
      cmd: python -m stages.extract oracle@${key}
      deps: ["data/fingerprints/oracle@${key}.json",
             data/corpus/images.jsonl, data/corpus/sequences.jsonl]
      outs: [data/features/oracle.h5]

  detect:
    foreach: ${graph.detect}
    do:
      desc: Find the people and things in every image.
      cmd: python -m stages.extract detect@${key}
      deps: ["data/fingerprints/detect@${key}.json", data/corpus/images.jsonl, "${item.after}"]
      outs: [data/detect.h5]

  faces:
    foreach: ${graph.faces}
    do:
      desc: Find each person's face.
      cmd: python -m stages.extract faces@${key}
      deps: ["data/fingerprints/faces@${key}.json",
             data/corpus/images.jsonl, data/detect.h5, "${item.after}"]
      outs: [data/faces.h5]

  track:
    foreach: ${graph.track}
    do:
      desc: Work out who is who in every sequence.
      cmd: python -m stages.extract track@${key}
      deps: ["data/fingerprints/track@${key}.json",
             data/corpus/images.jsonl, data/corpus/sequences.jsonl, data/detect.h5, "${item.after}"]
      outs: [data/tracks/appearances.json, data/features/cast.h5, results/cast]

  cast_oracle:
    foreach: ${graph.cast_oracle}
    do:
      desc: Store each person's slot, with the labels in place of the tracks.
      cmd: python -m stages.extract cast_oracle@${key}
      deps: ["data/fingerprints/cast_oracle@${key}.json", data/corpus/images.jsonl,
             data/corpus/sequences.jsonl, data/detect.h5, data/tracks/appearances.json]
      outs: [data/features/cast_oracle.h5]

  encode:
    foreach: ${graph.encode}
    do:
      desc: Encode every image, or its boxes, once.
      cmd: python -m stages.extract encode@${key}
      deps: ["data/fingerprints/encode@${key}.json", data/corpus/images.jsonl, "${item.after}"]
      outs: ["data/features/${key}.h5"]

  embed_text:
    foreach: ${graph.embed_text}
    do:
      desc: Store BERT's vectors of the training words and sentences.
      cmd: python -m stages.extract embed_text@${key}
      deps: ["data/fingerprints/embed_text@${key}.json", data/corpus]
      outs: [data/features/words.h5, data/features/sentences.h5]

  probe:
    foreach: ${graph.probe}
    do:
      desc: Measure how well each feature tells characters apart.
      cmd: python -m stages.probe
      deps: [data/fingerprints/probe.json, data/corpus, data/features/regions.h5, "${item.after}"]
      outs: [results/probe.json, results/probe.md, data/insights/probe.json]

  plan:
    foreach: ${runs}
    do:
      desc: Hash the stories and features that a run trains on, so that nothing else retrains it.
      cmd: python -m stages.plan ${key}
      deps: [data/fingerprints/plan.json, "data/fingerprints/plan@${key}.json",
             data/corpus, data/features]
      outs: ["data/plans/${key}.json", "data/plans/${key}.test.json"]

  train:
    desc: Train one run with one seed.
    # `vstory use` puts graph.trained in the place of runs while some run is not trained.
    matrix: &trainings {run: "${runs}", seed: "${seeds}"}
    cmd: python -m stages.train ${item.run} ${item.seed}
    deps: [data/fingerprints/train.json, "data/plans/${item.run}.json"]
    outs: ["data/models/${key}", "results/curves/${key}.csv", "results/steps/${key}.csv"]

  generate:
    desc: Write a story for every test sequence.
    matrix: *trainings
    cmd: python -m stages.generate ${item.run} ${item.seed}
    deps: [data/fingerprints/generate.json, "data/models/${key}", data/corpus, "${graph.tracks}",
           "data/plans/${item.run}.json", "data/plans/${item.run}.test.json"]
    outs: ["results/stories/${key}.jsonl", "data/xent/${key}.json", "data/insights/${key}.json"]

  score:
    desc: Score the stories, with the right images and with the wrong ones.
    matrix: *trainings
    cmd: python -m stages.score ${item.run} ${item.seed}
    deps: [data/fingerprints/score.json, "results/stories/${key}.jsonl", "data/xent/${key}.json",
           data/corpus, "${graph.tracks}"]
    params: ["runs.${item.run}"]
    outs: ["data/scores/${key}.json"]

  generate_once:
    foreach: ${graph.untrained}
    do:
      desc: Write or import the stories of a run that is not trained, under the first seed's name.
      cmd: python -m stages.generate ${item} ${seeds[0]}
      deps: [data/fingerprints/generate.json, data/corpus, "${graph.tracks}",
             "data/plans/${item}.json", "data/plans/${item}.test.json"]
      outs: ["results/stories/${item}-${seeds[0]}.jsonl", "data/xent/${item}-${seeds[0]}.json",
             "data/insights/${item}-${seeds[0]}.json"]

  score_once:
    foreach: ${graph.untrained}
    do:
      desc: Score the stories of a run that is not trained.
      cmd: python -m stages.score ${item} ${seeds[0]}
      deps: [data/fingerprints/score.json, "results/stories/${item}-${seeds[0]}.jsonl",
             "data/xent/${item}-${seeds[0]}.json", data/corpus, "${graph.tracks}"]
      params: ["runs.${item}"]
      outs: ["data/scores/${item}-${seeds[0]}.json"]

  analyse:
    foreach: ${graph.analyse}
    do:
      desc: Find an LSTM's nearest sentences and words, and its word probabilities by beam size.
      cmd: python -m stages.analyse ${item}
      deps: [data/fingerprints/analyse.json, "data/models/${item}-${seeds[0]}", data/corpus,
             "data/plans/${item}.json", "data/plans/${item}.test.json"]
      params: [seeds]
      outs: ["results/analyses/${item}/analyses.json", "results/analyses/${item}/analyses.md",
             "results/analyses/${item}/word_probabilities.png", "data/insights/${item}.analyses.json"]

  controls:
    desc: Score a constant story, a held-out one, and CM's floors.
    cmd: python -m stages.controls
    deps: [data/fingerprints/controls.json, data/corpus, "${graph.tracks}"]
    outs: [data/controls.json]

  thumbnails:
    desc: Shrink the test images for the report page.
    cmd: python -m stages.thumbnails
    deps: [data/fingerprints/thumbnails.json, data/corpus/images.jsonl, data/corpus/sequences.jsonl]
    outs: [data/thumbnails.jsonl]

  report:
    desc: Gather the scores into tables, and everything into one page.
    cmd: python -m stages.report
    deps: [data/fingerprints/report.json, data/scores, data/controls.json, data/corpus, data/plans,
           data/insights, data/thumbnails.jsonl, results/stories, results/curves, results/steps,
           "${graph.tracks}", graph.yaml]
    params: [runs, seeds]
    # DVC leaves these in place, so that the stage can first move a user's edits to results/kept.
    outs:
      - results/report.html: {persist: true}
      - results/scores.json: {persist: true}
      - results/plots: {persist: true}
      - results/table.txt: {persist: true}
      - results/table.md: {persist: true}
      - results/table.csv: {persist: true}
      - results/table.tex: {persist: true}
      - results/papers.md: {persist: true}
      - results/papers.tex: {persist: true}
    metrics:
      - results/metrics.json: {cache: false}

plots:
  - results/curves:
      template: linear
      x: step
      y: [val_xent, val_ranking]
      y_label: validation cross-entropy, ranking accuracy
  - results/steps:
      template: linear
      x: step
      y: train_loss
  - results/plots:
      template: bar_horizontal
      x: score
      y: system
