"""Small arrays that travel inside a packet's header record.

Flower moves each array of an `ArrayRecord` in at least two requests on each leg of its way, and
a request costs the SuperLink as much time as a megabyte does.
"""

import json

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

MOST_BYTES = 2**20  # per packet. Larger weights stay arrays, which are uploaded once for all sites


def inlined(record: RecordDict) -> RecordDict:
    """That packet's record, as a deployment sends it."""
    if (arrays := record.array_records.get("weights")) is None:
        return record
    header, large, room = ConfigRecord(dict(record.config_records["header"])), {}, MOST_BYTES
    for at, (name, array) in enumerate(arrays.items()):
        if len(array.data) > room:
            large[name] = array
        else:
            header[str(at)], room = array.data, room - len(array.data)
    header["arrays"] = json.dumps([[n, a.dtype, a.shape, a.stype] for n, a in arrays.items()])
    return RecordDict({"header": header} | ({"weights": ArrayRecord(large)} if large else {}))


def arrays_of(record: RecordDict) -> ArrayRecord | None:
    """Of a record in either form. A malformed one raises ValueError or KeyError."""
    header = record.config_records["header"]
    if "arrays" not in header:
        return record.array_records.get("weights")
    arrays = {}
    try:
        for at, (name, dtype, shape, stype) in enumerate(json.loads(str(header["arrays"]))):
            if isinstance(data := header.get(str(at)), bytes):
                arrays[name] = Array(dtype, tuple(shape), stype, data)
            else:
                arrays[name] = record.array_records["weights"][name]
        return ArrayRecord(arrays)
    except TypeError as error:
        raise ValueError("The list of arrays is malformed.") from error
