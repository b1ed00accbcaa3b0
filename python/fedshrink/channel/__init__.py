"""Exact Gaussian channel simulation. This package alone imports the Rust extension."""

from fedshrink._core import FRAMING_BYTES as FRAMING_BYTES
from fedshrink._core import VERSION as VERSION
from fedshrink._core import DecodeError, simd_name
from fedshrink._core import Envelope as Envelope
from fedshrink._core import Parcel as Parcel
from fedshrink.channel._arguments import Message as Message
from fedshrink.channel._arguments import message_bytes as message_bytes
from fedshrink.channel._channel import Channel, expected_bits
from fedshrink.channel._channel import Method as Method
from fedshrink.channel._channel import decode_each as decode_each
from fedshrink.channel._choosing import least_noisy as least_noisy
from fedshrink.channel._zipf import ZipfCode
from fedshrink.channel.tensors import compress, decompress, memory_to_decode, noise_std_of

__all__ = [
    "Channel",
    "DecodeError",
    "ZipfCode",
    "compress",
    "decompress",
    "expected_bits",
    "memory_to_decode",
    "noise_std_of",
    "simd_name",
]
