"""Running PTX and cubins on an NVIDIA GPU, through the driver API."""
