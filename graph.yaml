# Written by `vstory use`: the stages that are on, and the last preset. Commit it.
graph:
  draw: [sample]
  data_set: data/sample
  boxes:
    given: {after: data/corpus/images.jsonl}
  detect:
    objects: {after: data/corpus/images.jsonl}
  faces:
    persons: {after: data/given.jsonl}
  track:
    people: {after: data/detect.h5}
  cast_oracle: {}
  oracle: {}
  encode:
    global: {after: data/corpus/images.jsonl}
    obj: {after: data/detect.h5}
    regions: {after: data/faces.h5}
    grid: {after: data/corpus/images.jsonl}
  embed_text:
    bert: {after: data/corpus/images.jsonl}
  tracks: data/tracks/appearances.json
  probe:
    characters: {after: data/features/regions.h5}
  analyse: []
  untrained: []
  trained: []
preset:
  values:
    seeds: [0]
    runs:
      seq2seq_obj:
        storyteller: vstory.models.gpt.model:GptStoryteller
        objective: xent
        stores: [global, obj]
      vcl:
        storyteller: vstory.models.gpt.model:GptStoryteller
        objective: vcl
        stores: [global, obj]
      cast:
        storyteller: vstory.models.gpt.model:GptStoryteller
        objective: xent
        stores: [global, obj, cast]
      bert_hlstm:
        storyteller: vstory.models.lstm.model:BertHlstm
        objective: xent
        stores: [grid, words, sentences]
    analyses: {probe: true}
    sample: {train_films: 40, val_films: 10, sequences_per_film: 12, cast: 4, chance_to_stay: 0.4, newcomer_leaves: 0.0}
    features:
      obj: {model: vstory.vision.thumbnail:Thumbnail}
      regions: {model: vstory.vision.thumbnail:Thumbnail}
    detect: {shortest_edge: 240, longest_edge: 640, top_k: 4, min_score: 0.9}
    faces: {backend: given}
    track: {faces: false, threshold: 0.8}
    encoder: {model: facebook/dinov2-small, size: 112, batch_size: 16}
    cnn: {model: timm/resnet18.a1_in1k}
    bert: {model: distilbert/distilbert-base-uncased}
    gpt:
      model: distilbert/distilgpt2
      layers: 2
      vocabulary: corpus
      encoder_dropout: 0.1
      decoder_dropout: 0.0
      train: {epochs: 1.0, batch_size: 2, learning_rate: 0.0008, warmup_steps: 0.15, validate_every: 0.5}
    lstm:
      hidden: 192
      attention: 64
      dropout: 0.1
      train: {epochs: 1.0, batch_size: 8, learning_rate: 0.003, decay: linear, validate_every: 0.5}
    vcl: {alpha: 0.1, states: prefixed, centre: true, pretrain_share: 0.3, pretrain_extra: true}
    corpus: {dir: data/sample}
  written: [seeds, runs, runtime, corpus, sample, detect, faces, track, encoder, cnn, bert, gpt, lstm, xent, vcl, decode, score, analyses]
