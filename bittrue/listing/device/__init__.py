"""Run PTX and cubins on a real NVIDIA GPU, through the driver API."""
