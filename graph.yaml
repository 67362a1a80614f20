# Written by `vstory use` from params.yaml: the optional stages that are on. Commit it.
graph:
  draw: [sample]
  data_set: data/sample
  boxes: {}
  detect:
    objects: {after: data/corpus/images.jsonl}
  faces: {}
  track: {}
  cast_oracle: {}
  oracle: {}
  encode:
    global: {after: data/corpus/images.jsonl}
    obj: {after: data/detect.h5}
    grid: {after: data/corpus/images.jsonl}
  embed_text:
    bert: {after: data/corpus/images.jsonl}
  tracks: data/corpus/images.jsonl
  probe: {}
  analyse: []
