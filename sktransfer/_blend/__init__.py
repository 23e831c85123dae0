"""The default model: three kinds of network, weighed on held-out rows."""
