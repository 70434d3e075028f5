"""Tests how the kubelet's answer is split into a container's lines."""

import pytest

from rota.kube.log_lines import LogBrokeOffError, stamped_lines

LOG = b"2027-01-04T02:30:00Z one\n2027-01-04T02:30:01Z last\nfailed to get the container's status\n"


@pytest.mark.parametrize("chunk_size", [1, 7, 30, len(LOG)])
async def test_the_lines_before_an_error_of_the_kubelet_are_kept(chunk_size):
    async def chunks():
        for start in range(0, len(LOG), chunk_size):
            yield LOG[start : start + chunk_size]

    texts = []
    with pytest.raises(LogBrokeOffError):
        async for lines in stamped_lines(chunks()):
            texts += [text for _, text in lines]
    assert texts == [b"one\n", b"last\n"]
