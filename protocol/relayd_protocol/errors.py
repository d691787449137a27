"""The peer's faults and the caller's mistakes, as different types."""

from relayd_protocol.codes import ErrorCode

_RETRYABLE = frozenset(
    {
        ErrorCode.RATE_LIMITED,
        ErrorCode.SERVER_FULL,
        ErrorCode.DRAINING,
        ErrorCode.UNAVAILABLE,
        ErrorCode.NETWORK_ERROR,
    }
)


class DecodeError(Exception):
    """Bytes that break the format. No decoder raises anything else."""


class RelayError(Exception):
    """A refusal or a fault: a code for programs and a sentence for people."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    @property
    def retryable(self) -> bool:
        """Whether the same attempt may succeed later."""
        return self.code in _RETRYABLE

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class UsageError(RelayError, ValueError):
    """A bad argument, or a call in the wrong state."""


def invalid(message: str) -> UsageError:
    return UsageError(ErrorCode.INVALID_PAYLOAD, message)


def check_int(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise invalid(f"{name} must be an integer from {low} to {high}, not {value!r:.40}")
    return value


def check_text(name: str, value: object, limit_bytes: int) -> str:
    if not isinstance(value, str):
        raise invalid(f"{name} must be text, not {type(value).__name__}")
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise invalid(f"{name} is not valid Unicode") from None
    if size > limit_bytes:
        raise invalid(f"{name} takes {size} bytes of UTF-8, and the limit is {limit_bytes}")
    return value
