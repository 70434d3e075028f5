"""The code that carries out the commands.

Commands and their options are declared in the parent package, so that `--help` imports none of this.
"""
