"""The golden model: layers, graphs, their importers, and what each layer computes in numpy."""
