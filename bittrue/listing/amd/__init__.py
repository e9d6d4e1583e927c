"""AMD code objects and offload bundles, read back as assembly."""
