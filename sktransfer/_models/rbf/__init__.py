"""One hidden layer and its readout: a plain network, or the default blend."""
