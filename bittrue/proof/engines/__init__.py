"""The methods of proof: for a datapath, and for a protocol over all time."""
