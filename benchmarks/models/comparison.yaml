# For `benchmarks.tradeoff`. The Transformer trains for about an hour on one core.
Width 128:
  updates: 7400
  overrides: [model.width=128, model.encoder_layers=1, model.decoder_layers=1, model.heads=2]
Width 64:
  updates: 3600
  overrides: [model.width=64, model.encoder_layers=1, model.decoder_layers=1, model.heads=2]
Transformer:
  updates: 8100
  transformer: {batch_size: 1500, warmup_steps: 300}
