"""The programmable core whose weights and large activations are in external memory."""
