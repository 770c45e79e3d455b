# About 100M parameters, for corpora of tens of millions of pairs on 8 GPUs or more.
# The batch size is unset, so it and the learning rate scale with the number of GPUs.
base: europarl
data:
  vocab_size: 32000
model:
  width: 1024
  encoder_layers: 5
  decoder_layers: 4
  heads: 16
train:
  max_epochs: 6
  learning_rate: 0.001
  warmup_steps: 800
  dropout: 0.1
  dropout_epochs: 2
