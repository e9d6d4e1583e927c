"""The micro-ops that every listing is decoded to, and the builder that records them."""
