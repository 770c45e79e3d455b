# For translation speed: about 1.3M parameters. The Triton kernels cover no narrower model.
base: europarl-small
model:
  width: 128
  encoder_layers: 1
  decoder_layers: 1
  heads: 2
