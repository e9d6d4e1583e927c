"""Layers and the numpy model that says what each must compute."""
