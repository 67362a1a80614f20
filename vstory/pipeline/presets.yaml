# The keys that people sweep, with their comments. params.yaml has them in each section that it uses.
shown:
  runtime.device: auto, cpu or cuda
  runtime.precision: auto, fp32, bf16 or fp16
  corpus.format: vwp, vist or folder
  corpus.dir: ""
  corpus.split: "official; validation: test on it; source: by film or album"
  detect.model: ""
  encoder.model: ""
  cnn.model: ""
  bert.model: ""
  gpt.model: any causal language model of transformers
  gpt.layers: keep the first n; null keeps all
  gpt.context: story, image or sliding
  gpt.train.epochs: ""
  gpt.train.batch_size: ""
  gpt.train.learning_rate: ""
  lstm.hidden: ""
  lstm.train.epochs: ""
  lstm.train.batch_size: ""
  lstm.train.learning_rate: ""
  vlm.model: ""
  vlm.endpoint: a server's URL; the pictures are sent there
  lora.rank: ""
  lora.train.epochs: ""
  lora.train.learning_rate: ""
  vcl.alpha: the weight of the coherence loss
  vcl.margin: ""
  vcl.pretrain_share: of the epochs, for the coherence loss alone
  tapm.margin: ""
  tapm.pretrain_share: of the epochs, for adaptation alone
  decode.max_tokens: per passage
  decode.beam: 1 is greedy
  decode.no_repeat_ngram: 0 allows all
  decode.repetition_penalty: ""
  decode.cast_bias: favours the names of those shown
  score.protocol: vist or coco

# The stores that a built-in run brings with it.
features:
  siglip: {model: google/siglip-base-patch16-224, batch_size: 16}

# Where the presets of 0.1.0 had other values. In a file of that release, these are no edits.
released:
  sample: &released_sample
    sample.train_films: [30, 36]
    sample.val_films: [4]
    sample.sequences_per_film: [8]
    sample.cast: [3]
    sample.chance_to_stay: [0.3]
    sample.newcomer_leaves: [0.25]
    gpt.train.batch_size: [4]
    gpt.train.learning_rate: [0.0003]
    gpt.train.warmup_steps: [10, 20]
    gpt.train.validate_every: [0.34]
    lstm.train.epochs: [1.5]
    track.threshold: [null]
    analyses.probe: [false]
    <<: &released_vcl {vcl.alpha: [1], vcl.states: [alone], vcl.centre: [false]}
  sample-all: *released_sample
  sample-paper: *released_sample
  folder: &released_real
    <<: *released_vcl
    detect.shortest_edge: [256]
    detect.longest_edge: [640]
    detect.top_k: [4]
    gpt.model: [distilbert/distilgpt2]
    gpt.train.epochs: [2]
    gpt.train.learning_rate: [0.0003]
    gpt.train.warmup_steps: [10, 20]
    decode.no_repeat_ngram: [3]
    decode.repetition_penalty: [1.2]
  vwp-small: *released_real
  vist-small: *released_real
  vwp-paper: &released_paper {corpus.on_leak: [fail]}
  vist-paper: *released_paper
  vist-full: *released_paper

# Each preset lists what differs from the defaults, which follow the papers. runs.yaml has the runs.
presets:
  sample: &small
    seeds: [0]
    runs: [seq2seq_obj, vcl, cast, bert_hlstm]
    analyses: {probe: true}
    # People stay for a while and seldom come back, so that a shuffle is less coherent.
    sample:
      {train_films: 40, val_films: 10, sequences_per_film: 12, cast: 4, chance_to_stay: 0.4,
       newcomer_leaves: 0.0}
    features:
      obj: &thumbnail {model: "vstory.vision.thumbnail:Thumbnail"}  # colours tell drawn people apart
      regions: *thumbnail
    detect: {shortest_edge: 240, longest_edge: 640, top_k: 4, min_score: 0.9}
    faces: {backend: given}
    track: {faces: false, threshold: 0.8}  # drawn people look more alike than real ones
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
        {epochs: 1.0, batch_size: 2, learning_rate: 0.0008, warmup_steps: 0.15, validate_every: 0.5}
    lstm:
      hidden: 192
      attention: 64
      dropout: 0.1
      train: {epochs: 1.0, batch_size: 8, learning_rate: 0.003, decay: linear, validate_every: 0.5}
    # With an alpha of 1, this loss's gradient drowns the cross-entropy's in so short a training.
    vcl: &vcl {alpha: 0.1, states: prefixed, centre: true, pretrain_share: 0.3, pretrain_extra: true}

  sample-all:
    <<: *small
    runs: [seq2seq, seq2seq_obj, tapm, tapm_obj, vcl, vcl_body, oracle, cast,
           enc_dec, enc_attn_dec, hlstm, bert_hlstm]
    analyses: {probe: true, lstm: true}

  # The papers' model families, at their smallest.
  sample-paper:
    <<: *small
    features: {obj: *thumbnail}
    encoder: {model: microsoft/swin-tiny-patch4-window7-224, batch_size: 16}
    cnn: {model: timm/vgg16.tv_in1k}
    bert: {model: google-bert/bert-base-uncased}
    gpt:
      {<<: *gpt, model: openai-community/gpt2, layers: null,
       train: {<<: *train, learning_rate: 0.0003}}

  # For real data on a CPU. The settings were chosen on the validation books.
  folder: &real
    seeds: [0]
    runs: [tagged]
    corpus: {format: folder, split: source}
    detect: {shortest_edge: 480, top_k: 8, min_score: 0.8}
    track: {faces: false}  # true where a face pack is at hand
    encoder: {model: facebook/dinov2-small, size: 168, batch_size: 16}
    cnn: {model: timm/resnet18.a1_in1k}
    bert: {model: distilbert/distilbert-base-uncased}
    gpt: &real_gpt
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      softmax_samples: 1000
      context: sliding
      context_dropout: 0.75
      image_on_tokens: true
      encoder_dropout: 0.3
      decoder_dropout: 0.0
      train: &real_train
        {epochs: 1.0, batch_size: 2, learning_rate: 0.0002, warmup_steps: 0.04, validate_every: 1.0,
         patience: 2}
    lstm:
      hidden: 256
      attention: 64
      dropout: 0.3
      min_count: 2
      train: {epochs: 4.0, batch_size: 4, learning_rate: 0.003, decay: linear, patience: 2}
    vcl: *vcl
    decode: {max_tokens: 48, no_repeat_ngram: 3, repetition_penalty: 1.05}

  vwp-small:
    <<: *real
    runs: [named, seq2seq_obj, vcl, bert_hlstm]
    corpus: &corpus {format: vwp, split: source, on_bad_image: skip, on_bad_story: skip}
    gpt:
      <<: *real_gpt
      model: distilbert/distilgpt2
      train: {<<: *real_train, learning_rate: 0.0003}
    # With a ban on trigrams, "Tom and Ann" could be said only once.
    decode: {max_tokens: 48, no_repeat_ngram: 4, repetition_penalty: 1.05}

  vist-small:
    <<: *real
    runs: [tagged, bert_hlstm]
    corpus: {<<: *corpus, format: vist}

  vwp-paper:
    seeds: [0, 1, 2]
    runs: [seq2seq, seq2seq_obj, tapm, tapm_obj, vcl, vcl_body, vcl_insightface, oracle]
    analyses: {probe: true}
    corpus: {format: vwp, split: validation, val_share: 0.05, on_bad_image: skip, on_bad_story: skip,
             on_leak: keep}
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
    corpus: {format: vist, on_bad_image: skip, on_bad_story: skip, on_leak: keep,
             max_words: 15, punctuation: remove}
    cnn: {batch_size: 32}
    decode: {max_tokens: 15}
    score: {group: source}

  vist-full:
    <<: *vist
    corpus: {format: vist, on_bad_image: skip, on_bad_story: skip, on_leak: keep}
    decode: {}
