"""The model for driving graphs: features, fitting, calibration, scoring and stored runs."""
