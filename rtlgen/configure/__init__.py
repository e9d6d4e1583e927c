"""Choose the core's parameters for a schedule."""
