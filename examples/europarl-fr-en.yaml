# Continues the shipped model for about four core-hours. Only its first updates have been run, by
# benchmarks/augmentation.py. benchmarks/tatoeba_split.py writes tatoeba/train.
data:
  train: europarl/train,tatoeba/train
  valid: europarl/dev
  filter: "off"
  name_noise_rate: 0.1
  enclosure_rate: 0.03
  phrase_rate: 0.2
  segmentation_noise_rate: 0.08
train:
  init_from: europarl-fr-en
  max_steps: 7600
  batch_tokens: 8000
  learning_rate: 0.003
  warmup_steps: 50
  decay_share: 1
  dropout: 0
  valid_every: 1900
