"""Read GPU listings, launches and buffers, and run kernels on a real GPU."""
