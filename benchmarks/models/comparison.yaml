# For `benchmarks.tradeoff`: the two toolkits, with about an hour of one core for the Transformer.
Transformer:
  updates: 8100
  transformer: {batch_size: 1500, learning_rate: 0.004, warmup_steps: 300}
