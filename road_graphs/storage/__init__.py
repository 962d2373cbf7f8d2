"""What the stages keep on disk: workspace, fingerprints, manifests and the tracks format."""
