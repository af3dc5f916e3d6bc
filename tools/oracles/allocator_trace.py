"""PyTorch's CUDA allocator, recorded event by event. README.md in this folder gives the format."""

import gzip
import json
from pathlib import Path

import torch

from oracle_file import Json

VERSION = 1


def start_recording() -> None:
    torch.cuda.memory._record_memory_history(context=None, stacks="python")


def write_trace(path: Path, description: Json) -> None:
    """Ends the recording. Addresses become offsets from the lowest, and streams are numbered as they first appear."""
    events = [event for event in torch.cuda.memory._snapshot()["device_traces"][0] if event["action"] != "snapshot"]
    torch.cuda.memory._record_memory_history(enabled=None)
    lowest = min(event["addr"] for event in events if "addr" in event)
    streams: dict[int, int] = {}
    header = {
        "format": "steptime-allocator-trace",
        "version": VERSION,
        **description,
        "final_allocated": torch.cuda.memory_allocated(),
        "final_reserved": torch.cuda.memory_reserved(),
        "peak_allocated": torch.cuda.max_memory_allocated(),
        "peak_reserved": torch.cuda.max_memory_reserved(),
    }
    with gzip.open(path, "wt", encoding="utf-8") as file:
        print(json.dumps(header), file=file)
        for event in events:
            address = event["addr"] - lowest if "addr" in event else None
            stream = streams.setdefault(event["stream"], len(streams))
            print(json.dumps([event["action"], address, event["size"], stream], separators=(",", ":")), file=file)
