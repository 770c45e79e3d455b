# About 0.6M parameters: gives up BLEU for the fastest translation.
base: europarl-small
model:
  width: 64
  encoder_layers: 1
  decoder_layers: 1
  heads: 2
