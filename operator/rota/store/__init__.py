"""All of Rota's SQL, with one module for each group of tables.

No query commits, because the caller owns the transaction.

Many queries for due work take two filters. `in_flight` lists the items that already have a request in
flight, and `skip_namespaces` lists the namespaces that should get no more requests for now.
"""
