# The textbook model: short pairs, lossy cleaning, additive attention and plain Adam.
data:
  tokenizer: tutorial
  vocab_size: 100000  # every word
  max_length: 9
  max_ratio: 9  # no pair is dropped as mismatched
  filter: "off"
model:
  decoder: textbook
  width: 64
  encoder_layers: 5
  decoder_layers: 5
  bidirectional: false
  attention_width: 50
  residual: false
  tied: false
train:
  max_epochs: 50
  batch_pairs: 64
  optimizer: adam
  learning_rate: 0.0002
  adam_beta2: 0.999
  weight_decay: 0
  warmup_steps: 0
  decay_share: 0
  clip_norm: null
  label_smoothing: 0
  output_samples: null
  dropout: 0.3
  dropout_epochs: 0
  log_every: 200
  valid_every: 5000
  save_every: 5000
