"""Stands in for the GPU under PyTorch and Triton."""
