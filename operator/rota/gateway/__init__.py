"""`rota gateway`: the shared console with sign-in, and the HTTP endpoint of JobTriggers.

It is the only part of Rota that faces a wider network. So it has no database, cannot create pods, and keeps no
state that another replica would need.
"""
