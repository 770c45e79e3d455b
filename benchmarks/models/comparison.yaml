# For `benchmarks.tradeoff`. The Transformer trains for the longest, about an hour on one core.
europarl-fast:
  config: europarl-fast
  updates: 17000
Width 128:
  config: europarl-fast
  overrides: [model.width=128]
  updates: 20000
Transformer:
  updates: 9200
  transformer: {}
