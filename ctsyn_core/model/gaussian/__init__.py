"""Class-conditional Gaussians and their pre-trained prior."""
