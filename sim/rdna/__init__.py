"""What RDNA 2 (gfx1030) and RDNA 3 (gfx1100) instructions mean, in waves of 32 lanes."""
