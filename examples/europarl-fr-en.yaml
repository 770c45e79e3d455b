# Trains the shipped model from its parent, in about four core-hours. Its card has the commands:
# mt_dist/pretrained/europarl-fr-en/README.md
data:
  train: europarl/train,tatoeba/train
  valid: europarl/dev
  filter: "off"
  name_noise_rate: 0.1
  phrase_rate: 0.2
  segmentation_noise_rate: 0.08
  mark_spacing_rate: 0.5
train:
  init_from: parent
  max_steps: 7000
  batch_tokens: 8000
  learning_rate: 0.003
  warmup_steps: 50
  decay_share: 1
  dropout: 0
  valid_every: 1750
