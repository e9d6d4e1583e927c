"""Generate INT8 kernels as RTL and GPU code, run them, and check them bit for bit."""
