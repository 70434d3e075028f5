"""Signs people in, and serves the console with their own Kubernetes rights."""
