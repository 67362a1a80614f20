# The built-in runs. A preset names those that it has, and `vstory use` writes them out in full.

seq2seq: &gpt
  {storyteller: "vstory.models.gpt.model:GptStoryteller", family: gpt, objective: xent, stores: [global]}
seq2seq_obj: {<<: *gpt, stores: [global, obj]}
tapm: &tapm {<<: *gpt, storyteller: "vstory.models.gpt.tapm:Tapm", objective: tapm}
tapm_obj: {<<: *tapm, stores: [global, obj]}
vcl: &vcl {<<: *gpt, objective: vcl, stores: [global, obj]}
vcl_body: {<<: *vcl, stores: [global, obj, body]}
vcl_insightface: {<<: *vcl, stores: [global, obj, insightface]}
vcl_first_only: {<<: *vcl, settings: {alpha: 0.0}}
vcl_joint_only: {<<: *vcl, settings: {pretrain_share: 0.0}}
oracle: {<<: *gpt, stores: [global, oracle]}
tagged:
  {<<: *gpt, storyteller: "vstory.models.gpt.tags:TaggedGpt", stores: [siglip],
   settings: {freeze_embeddings: true, image_vectors: false, tags: 12, tag_words: 1500,
              tag_tokens: 3, hint: 0.05}}
named:
  <<: *gpt
  storyteller: vstory.models.gpt.named:NamedGpt
  stores: [siglip, cast]
  # In any preset, it needs a whole language model that can copy a name.
  settings:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    layers: null
    vocabulary: full
    freeze_embeddings: true
    context: sliding
    context_dropout: 0.0
    # Only the end is validated: the cross-entropy of stories as written doesn't show how well it copies.
    train: {epochs: 2.0, validate_every: 2.0, batch_size: 1, learning_rate: 0.0002}

enc_dec: &lstm
  {storyteller: "vstory.models.lstm.flat:EncDec", family: lstm, objective: xent, stores: [grid]}
enc_attn_dec: {<<: *lstm, storyteller: "vstory.models.lstm.flat:EncAttnDec"}
hlstm: {<<: *lstm, storyteller: "vstory.models.lstm.model:Hlstm"}
bert_hlstm:
  {<<: *lstm, storyteller: "vstory.models.lstm.model:BertHlstm", stores: [grid, words, sentences]}

cast: {<<: *gpt, stores: [global, obj, cast]}
cast_oracle: {<<: *gpt, stores: [global, obj, cast_oracle]}
vlm: &vlm
  {storyteller: "vstory.models.vlm.model:VlmStoryteller", family: vlm, objective: vlm, stores: [cast]}
vlm_untold: {<<: *vlm, stores: []}
vlm_lora:
  {storyteller: "vstory.models.vlm.lora:VlmLora", family: lora, objective: xent, stores: [vlm_tokens, cast]}
