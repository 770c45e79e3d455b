"""From a `TextUnit` to the inputs of a model, and from its outputs back to a `TextUnit`."""
