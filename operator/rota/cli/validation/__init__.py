"""The checks of `rota validate`, which need no cluster, and the JSON Schemas for editors."""
