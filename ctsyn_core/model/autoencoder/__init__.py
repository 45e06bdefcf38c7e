"""The cross-table autoencoder and its latent space (paper section 3.2)."""
