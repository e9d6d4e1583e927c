"""Facts about a layer that hold for every input."""
