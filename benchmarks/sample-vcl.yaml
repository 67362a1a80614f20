# A fair test of the coherence loss, on synthetic films in which people stay longer.
# To run it: cp benchmarks/sample-vcl.yaml params.yaml && vstory use && dvc repro

seeds: [0, 1, 2]

runs:
  seq2seq_obj:
    storyteller: vstory.models.gpt.model:GptStoryteller
    objective: xent
    stores: [global, obj]
  vcl:
    storyteller: vstory.models.gpt.model:GptStoryteller
    objective: vcl
    stores: [global, obj]
  vcl_first_only:
    storyteller: vstory.models.gpt.model:GptStoryteller
    objective: vcl
    stores: [global, obj]
    settings:
      alpha: 0.0
  vcl_joint_only:
    storyteller: vstory.models.gpt.model:GptStoryteller
    objective: vcl
    stores: [global, obj]
    settings:
      pretrain_share: 0.0
  cast:
    storyteller: vstory.models.gpt.model:GptStoryteller
    objective: xent
    stores: [global, obj, cast]
  cast_oracle:
    storyteller: vstory.models.gpt.model:GptStoryteller
    objective: xent
    stores: [global, obj, cast_oracle]

features:
  obj:
    model: vstory.vision.thumbnail:Thumbnail

runtime:
  device: auto                # auto, cpu or cuda
  precision: auto             # auto, fp32, bf16 or fp16

corpus:
  format: vwp                 # vwp, vist or folder
  dir: data/sample
  split: official             # official; validation: test on it; source: by film or album

sample:
  train_films: 96
  val_films: 12
  test_films: 24
  sequences_per_film: 6
  cast: 4
  chance_to_stay: 0.4
  newcomer_leaves: 0.0

detect:
  model: facebook/detr-resnet-50
  backend: given

track:
  faces: false

encoder:
  model: facebook/dinov2-small
  size: 112
  batch_size: 16

gpt:
  model: distilbert/distilgpt2 # any causal language model of transformers
  layers: 2                   # keep the first n; null keeps all
  context: story              # story, image or sliding
  train:
    epochs: 0.7
    batch_size: 4
    learning_rate: 0.0003
    warmup_steps: 20
    validate_every: 1.0
  vocabulary: corpus
  encoder_dropout: 0.1
  decoder_dropout: 0.0

vcl:
  alpha: 1.0                  # the weight of the coherence loss
  margin: 1.0
  pretrain_share: 0.4         # of the epochs, for the coherence loss alone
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
