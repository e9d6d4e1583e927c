"""Read and build designs that do not come straight from the generator.

These are a user's RTL (the DUT), a generated folder that was edited, and a netlist.
"""
