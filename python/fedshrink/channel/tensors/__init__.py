"""An array, or a mapping of arrays, in one message that describes itself."""

from fedshrink.channel.tensors._codec import checked_setting as checked_setting
from fedshrink.channel.tensors._codec import compress, decompress, memory_to_decode, noise_std_of
from fedshrink.channel.tensors._inputs import checked_patterns as checked_patterns
from fedshrink.channel.tensors._inputs import matching as matching

__all__ = ["compress", "decompress", "memory_to_decode", "noise_std_of"]
