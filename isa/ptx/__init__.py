"""PTX: its syntax and its instruction selection."""
