"""Parts that training no longer makes, kept to evaluate the models that have them."""
