"""Everything that talks to Kubernetes: the API client, the Lease, and the watches that fill the cache."""
