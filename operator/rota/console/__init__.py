"""The web console: static pages, and a loopback server that makes their API calls with the user's kubeconfig."""
