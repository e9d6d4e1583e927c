"""The proof methods: one for datapaths, and two for protocols."""
