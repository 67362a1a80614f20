# The one source of settings. `vstory use PRESET` rewrites the values and keeps the comments.
# docs/settings.md explains every key.

seeds: [0]

# A run names its class, the two sections below that it reads, and its feature stores.
# docs/extending.md shows runs of your own.
runs:
  seq2seq_obj:
    storyteller: vstory.models.gpt.model:GptStoryteller
    family: gpt
    objective: xent
    stores: [global, obj]
  vcl:
    storyteller: vstory.models.gpt.model:GptStoryteller
    family: gpt
    objective: vcl
    stores: [global, obj]
  bert_hlstm:
    storyteller: vstory.models.lstm.model:BertHlstm
    family: lstm
    objective: xent
    stores: [grid, words, sentences]

runtime:
  device: auto                # auto, cpu or cuda
  precision: auto             # auto, fp32, bf16 or fp16

# How the work is spread and kept safe. A change here reruns nothing. See docs/performance.md.
compute:
  engine: local               # for extraction: local, or ray
  processes: 1                # of one training, such as one per GPU; they share its batch
  micro_batch: null           # the most stories in one pass; gradients accumulate over passes
  loader_workers: null        # null is 2 with a GPU, and 0 without
  checkpoint_seconds: 300     # a killed training loses at most this much

corpus:
  format: vwp                 # vwp, vist or folder; the sample is written in VWP's layout
  # An absolute path for your own data.
  dir: data/sample
  split: official             # official, validation: test on it, or source: by film or album
  val_share: 0.1              # of the films or albums, when splitting by source
  test_share: 0.2
  split_seed: 0
  on_bad_image: fail          # fail or skip
  on_bad_story: fail          # fail or skip
  max_words: null             # drop the stories that have a longer passage
  punctuation: keep           # keep or remove
  max_megapixels: 200
  max_images: 64              # in one sequence

# The synthetic sample.
sample:
  seed: 0
  train_films: 30
  val_films: 4
  test_films: 12
  cast: 3
  chance_to_stay: 0.3         # that a frame shows the same people as the last
  newcomer_leaves: 0.25       # when one of two people leaves, the chance that it is the later one
  frames_per_film: 7
  images_per_sequence: 5
  sequences_per_film: 8
  stories_per_sequence: 2

# Pretrained models: each is a name on huggingface.co, or a folder.
detect:
  backend: transformers       # transformers, mmdet, or given: the data set's own boxes
  # For mmdet, a checkpoint's file or URL.
  model: facebook/detr-resnet-50
  config: null                # an mmdet config; null is Cascade Mask R-CNN on Swin
  shortest_edge: 240          # images are resized to this
  longest_edge: 640
  top_k: 4                    # boxes per image
  min_score: 0.9
  characters: [person]        # the detector's classes that count as characters
  batch_size: 4
faces:
  backend: given              # insightface, or given: the data set's own faces
  pack: null                  # a name or a folder; null is $VSTORY_FACE_PACK, or else buffalo_l
  size: 640
  min_score: 0.5
track:
  model: facebook/dinov2-small # the tracker is fitted to these weights
  faces: false                # true needs faces.backend: insightface
  min_score: 0.8              # of a person box
  min_height: 0.15            # of a person box, as a share of the image's
  keep_labels: false          # true takes the data set's labels, where it has them, as the tracks
  sheets: 50                  # contact sheets, test sequences first
encoder:                      # for the stores global, obj, body and regions
  model: facebook/dinov2-small # any transformers or timm image model
  size: 112                   # of its input; null is the model's own
  batch_size: 16
cnn:
  model: timm/resnet18.a1_in1k # the paper's is timm/vgg16.tv_in1k
  batch_size: 8
bert:
  model: distilbert/distilbert-base-uncased
  batch_size: 64

# More stores with a vector per image, such as `vit: {model: google/vit-base-patch16-224}`.
features: {}

# The families of storytellers.
gpt:
  model: distilbert/distilgpt2
  layers: 2                   # keep the first n; null keeps all
  vocabulary: corpus          # full, or corpus: only the training stories' tokens
  softmax_samples: null       # train on the stories' tokens and this many others; null is all
  context: story              # story, image: a passage sees only its own, or sliding: any length
  context_dropout: 0.0        # with sliding: the chance that a passage trains without earlier ones
  image_on_tokens: false      # add each image's feature to the tokens of its passage
  placeholder_tokens: true    # each placeholder, such as [male0], is one new token
  encoder: mlp                # of each feature: mlp, or linear with a leaky ReLU
  encoder_dropout: 0.1
  decoder_dropout: 0.0
  output_dropout: 0.0         # on GPT-2's output, before the logits
  train:
    epochs: 1.0
    batch_size: 4
    learning_rate: 0.0003
    weight_decay: 0.01
    decay_biases: true        # whether the weight decay applies to them
    warmup_steps: 20
    decay: linear             # linear or none
    clip_norm: 1.0            # null clips nothing
    validate_every: 0.34      # epochs
    keep_best: xent           # xent or meteor, on validation: it picks the checkpoint
    patience: null            # stop after this many validations with no new best
lstm:
  hidden: 192
  attention: 64
  dropout: 0.1
  vocabulary_size: 18000
  min_count: 1                # rarer words are learnt as one unknown word
  train:
    epochs: 1.5
    batch_size: 8
    learning_rate: 0.003
    weight_decay: 0.0
    decay_biases: true
    warmup_steps: 0
    decay: linear
    clip_norm: 1.0
    validate_every: 0.5
    keep_best: xent
    patience: null
vlm:
  model: HuggingFaceTB/SmolVLM-256M-Instruct # also the one that vlm_lora tunes
  endpoint: null              # an OpenAI-compatible server's URL; the pictures are sent there
  longest_edge: 512           # images are scaled down to this
  style: null                 # such as "a ghost story"
  words: null                 # per passage, in the place of `sentences`
  language: null
  seed: null                  # samples with this seed, in the place of decode.seed
  template: null              # your own request for a passage
  sentences: 2                # per passage, at most
  lead: null                  # write a sentence at a time, under rules; null is for small models
  samples: 4                  # with lead: candidates for each sentence on the picture
  contrast: 1.5               # with lead: how much to favour the words that the picture suggests
  no_repeat_ngram: 4          # where decode.no_repeat_ngram is 0
  batch_size: 8               # requests to a server, or images to encode, at once
lora:
  rank: 16
  scale: 2.0                  # of an adapter's output: LoRA's alpha, divided by the rank
  dropout: 0.0
  window: 10                  # pictures that are read together, with their passages
  train:
    epochs: 1.0
    batch_size: 2
    learning_rate: 0.0005
    weight_decay: 0.0
    decay_biases: true
    warmup_steps: 5
    decay: linear
    clip_norm: 1.0
    validate_every: 1.0
    keep_best: xent
    patience: null

# The objectives.
xent:
  label_smoothing: 0.0
vcl:
  alpha: 1.0                  # weight of the coherence loss
  margin: 1.0
  similarity: cosine          # cosine or dot
  pool: mean                  # mean or max
  boxes: persons              # persons, or all of the detector's
  states: alone               # how GPT-2 reads them: alone, prefixed by a token, or in the story
  centre: false               # take the sequence's mean from their states
  pretrain_share: 0.3         # of the epochs: the coherence loss alone, with GPT-2 frozen
  pretrain_extra: true        # true adds that phase to the epochs, so that vcl reads as much text
tapm:
  context_tokens: false       # true gives each feature five tokens of context, not a layer
  margin: 1.0
  pretrain_share: 0.3         # of the epochs: adaptation alone, with GPT-2 frozen

decode:
  max_tokens: 70              # per passage
  batch_size: 32
  beam: 1                     # 1 is greedy
  length_penalty: 0.0         # 1 ranks a beam by mean log-probability
  no_repeat_ngram: 0          # no n-gram of this size comes twice in a story; 0 allows all
  repetition_penalty: 1.0     # above 1, a passage's own tokens become less likely
  cast_bias: 0.0              # favours the names of those shown; needs the tracks
  sample: false               # the next four keys are for sampling
  temperature: 1.0
  top_k: null
  top_p: 1.0
  seed: 0

score:
  protocol: vist              # vist or coco
  group: sequence             # sequence, or source: a scene's or album's stories are its references
  resamples: 2000             # of the bootstrap
  metrics: []                 # more of them, such as alignment, or your own as module:Class
  settings: {}                # by metric

# After you turn one on or off, `vstory use` brings graph.yaml up to date.
analyses:
  probe: false                # how well each feature tells characters apart; needs labels
  lstm: false                 # nearest sentences and words, and word probabilities by beam size
  track: false                # track the cast even if no run needs it, for cm_tracked
