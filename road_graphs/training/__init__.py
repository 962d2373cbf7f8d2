"""The one trainer, its configuration and stored runs."""
