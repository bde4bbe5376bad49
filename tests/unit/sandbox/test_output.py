"""Capping a command's output."""

from hypothesis import given
from hypothesis import strategies as st

from swe_eval.util.formatting import CappedOutput


@given(st.lists(st.binary(max_size=40)), st.integers(2, 60))
def test_capping_does_not_depend_on_how_the_bytes_arrive(chunks, limit):
    capped = CappedOutput(limit)
    for chunk in chunks:
        capped.write(chunk)
    whole, text = b"".join(chunks).decode(errors="replace"), capped.text()
    if len(whole) <= limit:
        assert text == whole
    else:
        gap = f"\n[... {len(whole) - limit:,} characters cut ...]\n"
        assert text == whole[: limit // 2] + gap + whole[limit // 2 - limit :]
