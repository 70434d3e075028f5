"""All of Rota's SQL, with one module for each group of tables.

No query commits, because the caller owns the transaction.

Many queries for due work take two filters. `busy` lists the items that already have a request in flight, and
`slow` lists the namespaces that should get no more requests for now.
"""
