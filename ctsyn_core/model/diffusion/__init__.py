"""The conditional latent diffusion model (paper section 3.3)."""
