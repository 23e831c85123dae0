"""TA-MLP: a multilayer perceptron whose units learn their activation functions."""
