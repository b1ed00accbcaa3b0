from fedshrink.channel import Channel, DecodeError
