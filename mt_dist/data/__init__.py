"""From a corpus on disk or on the Hub to batches of token ids."""
