"""The networks and their mathematics, on tensors. Nothing here imports pandas."""
