"""Converts other schedulers' definitions into Rota's objects.

Nothing here opens a file or contacts a cluster. Input that cannot be converted raises SpecError with a
one-line message.
"""

from rota.importers.argo import convert_argo
from rota.importers.batch import convert_batch
from rota.importers.conversion import Conversion
from rota.importers.cronjob import convert_cronjobs
from rota.importers.yaml_reading import read_yaml
from rota.importers.yaml_writing import write_yaml

__all__ = ["Conversion", "convert_argo", "convert_batch", "convert_cronjobs", "read_yaml", "write_yaml"]
