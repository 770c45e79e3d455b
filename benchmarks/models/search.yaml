# For `benchmarks.tradeoff`: narrow shapes, with about equal training time.
# A name gives the width, the encoder layers and the heads.
128-2-4:
  updates: 400
  overrides: [model.decoder_layers=1, model.width=128, model.encoder_layers=2, model.heads=4]
128-1-2:
  updates: 500
  overrides: [model.decoder_layers=1, model.width=128, model.encoder_layers=1, model.heads=2]
64-2-2:
  updates: 720
  overrides: [model.decoder_layers=1, model.width=64, model.encoder_layers=2, model.heads=2]
