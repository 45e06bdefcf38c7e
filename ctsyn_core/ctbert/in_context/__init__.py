"""The in-context head: a pre-trained network that maps a few labeled rows to the weights of an additive classifier."""
