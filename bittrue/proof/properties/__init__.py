"""What is proved. Each specification is written from the arithmetic or the protocol."""
