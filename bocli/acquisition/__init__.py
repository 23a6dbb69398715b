"""What makes a point worth running, as log terms with gradients."""
