"""Lower a graph to passes, place its tensors and count its cycles."""
