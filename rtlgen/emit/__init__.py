"""Write a planned design: memory images, stream layouts, testbench and manifest."""
