# Each preset lists what differs from the defaults, which follow the papers.
# runs.yaml defines the runs.

sample: &small
  seeds: [0]
  runs: [seq2seq_obj, vcl, bert_hlstm]
  sample: {train_films: 30, sequences_per_film: 8}
  detect: {shortest_edge: 240, longest_edge: 640, top_k: 4, min_score: 0.9}
  faces: {backend: given}
  track: {faces: false}
  encoder: {model: facebook/dinov2-small, size: 112, batch_size: 16}
  cnn: {model: timm/resnet18.a1_in1k}
  bert: {model: distilbert/distilbert-base-uncased}
  gpt: &gpt
    model: distilbert/distilgpt2
    layers: 2
    vocabulary: corpus
    encoder_dropout: 0.1
    decoder_dropout: 0.0
    train: &train
      {epochs: 1.0, batch_size: 4, learning_rate: 0.0003, warmup_steps: 20, validate_every: 0.34}
  lstm: &lstm
    hidden: 192
    attention: 64
    dropout: 0.1
    train: {epochs: 1.5, batch_size: 8, learning_rate: 0.003, decay: linear, validate_every: 0.5}
  vcl: {pretrain_extra: true}

sample-all:
  <<: *small
  runs: [seq2seq, seq2seq_obj, tapm, tapm_obj, vcl, vcl_body, oracle, cast,
         enc_dec, enc_attn_dec, hlstm, bert_hlstm]
  analyses: {probe: true, lstm: true}
  sample: {train_films: 36}
  vcl: {}

sample-long:
  <<: *small
  seeds: [0, 1, 2]
  runs: [seq2seq, seq2seq_obj, vcl, oracle, cast]
  sample: {train_films: 96, val_films: 6}
  gpt:
    <<: *gpt
    train: {<<: *train, epochs: 0.65, validate_every: 0.22}
  vcl: {}

# People stay longer, so that the true order is smoother than a shuffle in most sequences.
sample-vcl:
  <<: *small
  seeds: [0, 1, 2]
  runs: [seq2seq_obj, vcl, vcl_first_only, vcl_joint_only, cast, cast_oracle]
  sample: {train_films: 96, val_films: 12, test_films: 24, sequences_per_film: 6,
           cast: 4, chance_to_stay: 0.4, newcomer_leaves: 0.0}
  detect: {backend: given}
  gpt: {<<: *gpt, train: {<<: *train, epochs: 0.7, validate_every: 1.0}}
  # With these features and states, the loss learns to rank the validation films' shuffles.
  features: {obj: {model: "vstory.vision.thumbnail:Thumbnail"}}
  vcl: {states: prefixed, centre: true, pretrain_share: 0.4, pretrain_extra: true}

# The papers' model families, at their smallest.
sample-paper:
  <<: *small
  encoder: {model: microsoft/swin-tiny-patch4-window7-224, batch_size: 16}
  cnn: {model: timm/vgg16.tv_in1k}
  bert: {model: google-bert/bert-base-uncased}
  gpt: {<<: *gpt, model: openai-community/gpt2, layers: null}

# For real data on a CPU. The settings were chosen on the validation books.
folder: &real
  seeds: [0]
  runs: [seq2seq]
  corpus: {format: folder, split: source}
  detect: {shortest_edge: 256, longest_edge: 640, top_k: 4, min_score: 0.8}
  track: {faces: false}
  encoder: {model: facebook/dinov2-small, size: 168, batch_size: 16}
  cnn: {model: timm/resnet18.a1_in1k}
  bert: {model: distilbert/distilbert-base-uncased}
  gpt:
    model: distilbert/distilgpt2
    softmax_samples: 1000
    context: sliding
    context_dropout: 0.75
    image_on_tokens: true
    encoder_dropout: 0.3
    decoder_dropout: 0.0
    train:
      {epochs: 2.0, batch_size: 2, learning_rate: 0.0003, warmup_steps: 10, validate_every: 1.0,
       patience: 2}
  lstm:
    hidden: 256
    attention: 64
    dropout: 0.3
    min_count: 2
    train: {epochs: 4.0, batch_size: 4, learning_rate: 0.003, decay: linear, patience: 2}
  vcl: {pretrain_extra: true}
  decode: {max_tokens: 48, no_repeat_ngram: 3, repetition_penalty: 1.2}

vwp-small:
  <<: *real
  runs: [seq2seq_obj, vcl, bert_hlstm]
  corpus: &corpus {format: vwp, split: source, on_bad_image: skip, on_bad_story: skip}

vist-small:
  <<: *real
  runs: [seq2seq, bert_hlstm]
  corpus: {<<: *corpus, format: vist}

vwp-paper:
  seeds: [0, 1, 2]
  runs: [seq2seq, seq2seq_obj, tapm, tapm_obj, vcl, vcl_body, vcl_insightface, oracle]
  analyses: {probe: true}
  corpus: {format: vwp, split: validation, val_share: 0.05, on_bad_image: skip, on_bad_story: skip}
  detect:
    backend: mmdet
    model: https://github.com/SwinTransformer/storage/releases/download/v1.0.2/cascade_mask_rcnn_swin_base_patch4_window7.pth
    min_score: 0.05
  encoder: {batch_size: 32}
  # As the authors' code has it. docs/reproducing.md lists what still differs.
  gpt:
    context: image
    placeholder_tokens: false
    encoder: linear
    encoder_dropout: 0.0
    output_dropout: 0.5
    train: {decay_biases: false, clip_norm: null, keep_best: meteor}
  vcl: {pool: max, boxes: all, states: story}
  tapm: {context_tokens: true}
  score: {group: source}

vist-paper: &vist
  seeds: [0]
  runs: [enc_dec, enc_attn_dec, hlstm, bert_hlstm]
  analyses: {lstm: true}
  corpus: {format: vist, on_bad_image: skip, on_bad_story: skip, max_words: 15, punctuation: remove}
  cnn: {batch_size: 32}
  decode: {max_tokens: 15}
  score: {group: source}

vist-full:
  <<: *vist
  corpus: {format: vist, on_bad_image: skip, on_bad_story: skip}
  decode: {}
