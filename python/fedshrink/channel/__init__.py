"""Exact Gaussian channel simulation. This package alone imports the Rust extension."""

from fedshrink._core import FRAMING_BYTES as FRAMING_BYTES
from fedshrink._core import VERSION as VERSION
from fedshrink._core import DecodeError, simd_name
from fedshrink._core import Envelope as Envelope
from fedshrink.channel._channel import Channel, expected_bits
from fedshrink.channel._zipf import ZipfCode

__all__ = ["Channel", "DecodeError", "ZipfCode", "expected_bits", "simd_name"]
