# A key that is left out has its default. docs/settings.md lists every key.
# To sweep one that is not here, add it first, or write `dvc exp run -S +KEY=VALUE`.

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

features:
  obj:
    model: vstory.vision.thumbnail:Thumbnail
  regions:
    model: vstory.vision.thumbnail:Thumbnail

runtime:
  device: auto                # auto, cpu or cuda
  precision: auto             # auto, fp32, bf16 or fp16

corpus:
  format: vwp                 # vwp, vist or folder
  dir: data/sample
  split: official             # official; validation: test on it; source: by film or album

sample:
  train_films: 40
  val_films: 10
  sequences_per_film: 12
  cast: 4
  chance_to_stay: 0.4
  newcomer_leaves: 0.0

detect:
  model: facebook/detr-resnet-50
  shortest_edge: 240
  longest_edge: 640
  top_k: 4
  min_score: 0.9

faces:
  backend: given

track:
  faces: false
  threshold: 0.8

encoder:
  model: facebook/dinov2-small
  size: 112
  batch_size: 16

cnn:
  model: timm/resnet18.a1_in1k

bert:
  model: distilbert/distilbert-base-uncased

gpt:
  model: distilbert/distilgpt2 # any causal language model of transformers
  layers: 2                   # keep the first n; null keeps all
  context: story              # story, image or sliding
  train:
    epochs: 1.0
    batch_size: 2
    learning_rate: 0.0008
    warmup_steps: 0.15
    validate_every: 0.5
  vocabulary: corpus
  encoder_dropout: 0.1
  decoder_dropout: 0.0

lstm:
  hidden: 192
  train:
    epochs: 1.0
    batch_size: 8
    learning_rate: 0.003
    decay: linear
    validate_every: 0.5
  attention: 64
  dropout: 0.1

vcl:
  alpha: 0.1                  # the weight of the coherence loss
  margin: 1.0
  pretrain_share: 0.3         # of the epochs, for the coherence loss alone
  states: prefixed
  centre: true
  pretrain_extra: true

decode:
  max_tokens: 70              # per passage
  beam: 1                     # 1 is greedy
  no_repeat_ngram: 0          # 0 allows all
  repetition_penalty: 1.0
  cast_bias: 0.0              # favours the names of those shown

score:
  protocol: vist              # vist or coco

analyses:
  probe: true
