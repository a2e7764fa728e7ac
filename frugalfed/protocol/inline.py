"""Small arrays that travel inside a packet's header record.

Flower moves each array of an `ArrayRecord` in at least two requests on each leg of its way, and
a request costs the SuperLink as much time as a megabyte does.
"""

import json
from typing import TypeVar

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

MOST_BYTES = 2**22  # per packet. Larger weights stay arrays, which are uploaded once for all sites
_Part = TypeVar("_Part", ArrayRecord, ConfigRecord)


def part(record: RecordDict, name: str, kind: type[_Part]) -> _Part:
    """Flower's own views, such as `array_records`, are reference cycles.

    They would keep every reply's arrays in memory until the garbage collector comes by.
    """
    if not isinstance(found := record[name], kind):
        raise ValueError(f"The message's {name} record is of the wrong kind.")
    return found


def inlined(record: RecordDict) -> RecordDict:
    """That packet's record, as a deployment sends it."""
    if "weights" not in record:
        return record
    arrays = part(record, "weights", ArrayRecord)
    header, large, room = ConfigRecord(dict(part(record, "header", ConfigRecord))), {}, MOST_BYTES
    for at, (name, array) in enumerate(arrays.items()):
        if len(array.data) > room:
            large[name] = array
        else:
            header[str(at)], room = array.data, room - len(array.data)
    header["arrays"] = json.dumps([[n, a.dtype, a.shape, a.stype] for n, a in arrays.items()])
    return RecordDict({"header": header} | ({"weights": ArrayRecord(large)} if large else {}))


def arrays_of(record: RecordDict) -> ArrayRecord | None:
    """Of a record in either form. A malformed one raises ValueError or KeyError."""
    header = part(record, "header", ConfigRecord)
    if "arrays" not in header:
        return part(record, "weights", ArrayRecord) if "weights" in record else None
    arrays = {}
    try:
        for at, (name, dtype, shape, stype) in enumerate(json.loads(str(header["arrays"]))):
            if isinstance(data := header.get(str(at)), bytes):
                arrays[name] = Array(dtype, tuple(shape), stype, data)
            else:
                arrays[name] = part(record, "weights", ArrayRecord)[name]
        return ArrayRecord(arrays)
    except TypeError as error:
        raise ValueError("The list of arrays is malformed.") from error
