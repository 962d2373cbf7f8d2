"""The GATv2 encoder, its kernels and the heads."""
