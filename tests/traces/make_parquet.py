"""Writes arrow.parquet, with Arrow's own struct columns. It needs pyarrow."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def row(name, arguments):
    properties = {key: {"description": key} for key in arguments}
    tool = {"name": name, "parameters": {"type": "object", "properties": properties}}
    call = {"function": {"name": name, "arguments": arguments}}
    return {
        "messages": [{"role": "user", "content": "U"}, {"role": "assistant", "tool_calls": [call]}],
        "tools": [{"type": "function", "function": tool}],
    }


ROWS = [row("f", {"query": "a"}), row("g", {"city": "b", "when": 1}), row("h", {"when": 2**53 + 1})]

if __name__ == "__main__":
    path = Path(__file__).with_name("arrow.parquet")
    pq.write_table(pa.Table.from_pylist(ROWS), path, compression="zstd", store_schema=False)
