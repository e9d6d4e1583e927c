"""What PTX instructions mean."""
