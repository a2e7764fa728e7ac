import gc
import weakref

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects

from frugalfed.protocol.inline import inlined
from frugalfed.protocol.messages import Packet


def packet(*sizes):
    arrays = {f"n{9 - at}": Array(np.arange(size, dtype="f4")) for at, size in enumerate(sizes)}
    return Packet("{}", ArrayRecord(arrays) if arrays else None)


@pytest.mark.parametrize(
    ("sizes", "outside"),
    [((), []), ((0, 5), []), ((3, 1_200_000, 4), ["n8"]), ((800_000, 800_000), ["n8"])],
)
def test_four_megabytes_travel_in_the_header_and_come_back_in_order(sizes, outside):
    sent = packet(*sizes)
    record = inlined(sent.to_record())
    assert list(record.array_records.get("weights", ())) == outside
    if not outside:
        assert len(get_all_nested_objects(record)) == 2
    back = Packet.from_record(record)
    assert back.header == sent.header
    assert list((back.arrays or {}).items()) == list((sent.arrays or {}).items())


@pytest.mark.parametrize("listed", ["7", "[[1]]", "{", '[["a", "float32", 3, "x"]]'])
def test_a_malformed_list_is_a_value_error(listed):
    record = inlined(packet(3).to_record())
    record["header"]["arrays"] = listed
    with pytest.raises(ValueError):  # noqa: PT011 (which the transport takes for a bad reply)
        Packet.from_record(record)


@pytest.mark.parametrize("sent", [lambda record: record, inlined], ids=["plain", "inlined"])
def test_a_packet_s_arrays_are_freed_without_the_garbage_collector(sent):
    gc.disable()
    try:
        received = Packet.from_record(sent(packet(300_000).to_record()))
        array = weakref.ref(received.arrays["n9"])
        del received
        assert array() is None
    finally:
        gc.enable()
