"""What a model learns from and is tested on."""
