"""The virtual GPU as PyTorch's `cuda` device and as Triton's driver."""
