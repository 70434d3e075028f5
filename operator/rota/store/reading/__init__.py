"""The queries of the read API. None of them writes, and none gets slower as history grows."""
