"""What a box's past and its scene say about it. One causal pass serves training, prediction and live scoring."""
