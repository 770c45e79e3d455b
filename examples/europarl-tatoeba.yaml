# A French to English model whose int8 bundle is under 8 MB, for one GPU. It is a starting point,
# and has not been trained. benchmarks/tatoeba_split.py writes tatoeba/train.
base: europarl-small
data:
  train: europarl/train,tatoeba/train
  valid: europarl/dev
  filter: "off"
  name_noise_rate: 0.1
  phrase_rate: 0.2
  segmentation_noise_rate: 0.08
  mark_spacing_rate: 0.5
model:
  encoder_layers: 3
  decoder_layers: 3
train:
  max_epochs: 14
  max_minutes: null
  batch_tokens: 32000
  learning_rate: 0.004
  warmup_steps: 200
  dropout: 0.07
  valid_every: 5000
