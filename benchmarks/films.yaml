# The preset vwp-small on the test data's films, in three folds. It needs a face pack.
# Copy it over params.yaml, run `vstory use`, and pool the folds as docs/data.md says, with
# `-S corpus.settings.fold=$fold`. benchmarks/films.py scores the pooled stories.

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
  named:
    storyteller: vstory.models.gpt.named:NamedGpt
    objective: xent
    stores: [siglip, cast]
    settings:
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      layers: null
      vocabulary: full
      freeze_embeddings: true
      placeholder_tokens: false
      context: sliding
      context_dropout: 0.0
      train:
        epochs: 2.0
        validate_every: 2.0
        batch_size: 1
        learning_rate: 0.0002
  cast:
    storyteller: vstory.models.gpt.model:GptStoryteller
    objective: xent
    stores: [global, obj, cast]

features:
  siglip:
    model: google/siglip-base-patch16-224
    batch_size: 16

runtime:
  device: auto                # auto, cpu or cuda
  precision: auto             # auto, fp32, bf16 or fp16

corpus:
  format: benchmarks.film_reader:FilmReader # vwp, vist or folder
  dir: ../shared/data/vwp
  split: official             # official; validation: test on it; source: by film or album
  settings:
    fold: 0

detect:
  model: facebook/detr-resnet-50
  shortest_edge: 480
  top_k: 8
  min_score: 0.8

track:
  faces: true

encoder:
  model: facebook/dinov2-small
  size: 168
  batch_size: 16

gpt:
  model: distilbert/distilgpt2 # any causal language model of transformers
  layers: null                # keep the first n; null keeps all
  context: sliding            # story, image or sliding
  train:
    epochs: 1.0
    batch_size: 2
    learning_rate: 0.0003
    warmup_steps: 0.04
    validate_every: 1.0
    patience: 2
  encoder_dropout: 0.3
  decoder_dropout: 0.0
  softmax_samples: 1000
  context_dropout: 0.75
  image_on_tokens: true

vcl:
  alpha: 0.1                  # the weight of the coherence loss
  margin: 1.0
  pretrain_share: 0.3         # of the epochs, for the coherence loss alone
  pretrain_extra: true
  states: prefixed
  centre: true

decode:
  max_tokens: 48              # per passage
  beam: 1                     # 1 is greedy
  no_repeat_ngram: 4          # 0 allows all
  repetition_penalty: 1.05
  cast_bias: 0.0              # favours the names of those shown

score:
  protocol: vist              # vist or coco
