"""Tests that a container's output is separated from what the kubelet adds to its log."""

import asyncio

import pytest

from rota.kube.log_lines import LogBrokeOffError, stamped_lines

STAMP = b"2026-01-02T03:04:05.000000006Z "
TEXTS = [b"hello\n", b"\n", b"  rpc error: the job's own\n", b"\xff\x00\r\n", b"no newline"]


def read(body, size, into):
    async def chunks():
        for start in range(0, len(body), size):
            yield body[start : start + size]

    async def consume():
        async for lines in stamped_lines(chunks()):
            into.extend(text for _, text in lines)

    asyncio.run(consume())
    return into


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_texts_come_as_they_were_written(size):
    assert read(b"".join(STAMP + text for text in TEXTS), size, []) == TEXTS


def test_a_line_of_megabytes_comes_whole_in_parts():
    text = b"ab " * 1_000_000 + b"\n"
    parts = read(STAMP + text, 65536, [])
    assert (len(parts), b"".join(parts) == text) == (3, True)


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    "words", ["rpc error: code = NotFound", "unable to retrieve container logs for containerd://ab12"]
)
def test_the_kubelets_own_words_end_the_log_and_are_no_part_of_it(words, size):
    texts = []
    with pytest.raises(LogBrokeOffError, match=words):
        read(STAMP + b"bye\n" + words.encode(), size, texts)
    assert texts == [b"bye\n"]
