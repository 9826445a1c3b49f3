"""Every exception that vkops raises."""


class Error(Exception):
    """The base of all vkops errors."""


class ArgumentError(Error, ValueError):
    """An argument has a value that the operator refuses."""


class ArgumentTypeError(Error, TypeError):
    """An argument, or an array's elements, have a type that the operator refuses."""


class OutOfRangeError(ArgumentError, IndexError):
    """An index names no element."""


class DeviceError(Error, RuntimeError):
    """A device is missing, closed or unable to do what was asked."""


class OutOfMemoryError(DeviceError, MemoryError):
    """Memory ran out. The device stays usable."""


class DeviceLostError(DeviceError):
    """The driver gave up on the device. Its tensors are gone; a new `Device` works."""
