# For `benchmarks.tradeoff`. The Transformer trains for about an hour on one core.
europarl-fast:
  updates: 7400
  config: europarl-fast
Width 64:
  updates: 3600
  config: europarl-fast
  overrides: [model.width=64]
Transformer:
  updates: 8100
  transformer: {batch_size: 1500, warmup_steps: 300}
