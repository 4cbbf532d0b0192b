"""GPUs, their streams and their memory. Importing this starts nothing; asking about a GPU does."""

from duarray import _namespace  # noqa: F401 - it completes the array type
from duarray._devices.properties import (
    current_device,
    device_count,
    empty_cache,
    get_device_properties,
    is_available,
    memory_info,
    set_allocator,
    set_memory_limit,
)
from duarray._devices.streams import Event, Stream

__all__ = [
    "Event",
    "Stream",
    "current_device",
    "device_count",
    "empty_cache",
    "get_device_properties",
    "is_available",
    "memory_info",
    "set_allocator",
    "set_memory_limit",
]
