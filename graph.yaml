# Written by `vstory use`: the stages that are on, and the last preset. Commit it.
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
      bert_hlstm:
        storyteller: vstory.models.lstm.model:BertHlstm
        objective: xent
        stores: [grid, words, sentences]
    sample: {train_films: 30, sequences_per_film: 8}
    detect: {shortest_edge: 240, longest_edge: 640, top_k: 4, min_score: 0.9}
    faces: {backend: given}
    track: {faces: false}
    encoder: {model: facebook/dinov2-small, size: 112, batch_size: 16}
    cnn: {model: timm/resnet18.a1_in1k}
    bert: {model: distilbert/distilbert-base-uncased}
    gpt:
      model: distilbert/distilgpt2
      layers: 2
      vocabulary: corpus
      encoder_dropout: 0.1
      decoder_dropout: 0.0
      train: {epochs: 1.0, batch_size: 4, learning_rate: 0.0003, warmup_steps: 0.15, validate_every: 0.34}
    lstm:
      hidden: 192
      attention: 64
      dropout: 0.1
      train: {epochs: 1.5, batch_size: 8, learning_rate: 0.003, decay: linear, validate_every: 0.5}
    vcl: {pretrain_extra: true}
    corpus: {dir: data/sample}
  written: [seeds, runs, runtime, corpus, sample, detect, encoder, cnn, bert, gpt, lstm, xent, vcl, decode, score, analyses]
