"""SystemVerilog modules, and the generator that configures them for a layer."""
