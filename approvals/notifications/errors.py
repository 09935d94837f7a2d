"""The failure of a delivery."""


class DeliveryError(Exception):
    """The message is shown to the tenant's admin, and contains no secret.

    `retry_after_seconds` pauses the target. With `is_permanent`, the target stops until an admin tries it again.
    """

    def __init__(self, message: str, *, retry_after_seconds: float = 0, is_permanent: bool = False) -> None:
        super().__init__(message)
        self.retry_after_seconds, self.is_permanent = retry_after_seconds, is_permanent
