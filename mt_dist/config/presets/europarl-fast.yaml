# `europarl-small` with one decoder layer, for faster translation.
base: europarl-small
model:
  decoder_layers: 1
