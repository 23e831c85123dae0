"""FSM: class densities as mixtures of separable units."""
