"""Send a message by email."""

import smtplib
import socket
import ssl
from contextlib import suppress

from django.conf import settings
from django.core.mail import EmailMessage, mailers

from approvals.notifications.errors import DeliveryError
from approvals.notifications.message_builder import Message

# The first matching type describes an error.
_DESCRIPTIONS: dict[type[OSError], str] = {
    smtplib.SMTPAuthenticationError: "The mail server refused the user name or password in CORDON_EMAIL_URL",
    smtplib.SMTPRecipientsRefused: "The mail server refused this address",
    smtplib.SMTPSenderRefused: "The mail server refused the sender's address in CORDON_EMAIL_FROM",
    smtplib.SMTPNotSupportedError: "The mail server lacks a feature that CORDON_EMAIL_URL or the address needs",
    smtplib.SMTPServerDisconnected: "The mail server did not answer. Check the scheme and port in CORDON_EMAIL_URL",
    smtplib.SMTPException: "The mail server refused the message",
    ssl.SSLCertVerificationError: "The mail server's certificate is not trusted",
    ssl.SSLError: "The mail server did not accept TLS. Check the scheme and port in CORDON_EMAIL_URL",
    socket.gaierror: "The mail server's host in CORDON_EMAIL_URL cannot be found",
    TimeoutError: "The mail server did not answer in time",
    OSError: "The mail server in CORDON_EMAIL_URL cannot be reached",
}


def send_email(address: str, message: Message) -> None:
    # An encoded word (=?…?=) in a header is decoded, and could inject a line break.
    subject = message.title.replace("=?", "= ?")
    if not settings.MAILERS:
        raise DeliveryError("This server has no mail server. Its administrator can set CORDON_EMAIL_URL.")
    mailer = mailers.default
    try:
        mailer.send_messages([EmailMessage(subject, f"{message.title}\n{message.body}\n", to=[address])])
    except OSError as error:
        description = next(text for error_type, text in _DESCRIPTIONS.items() if isinstance(error, error_type))
        cause = _get_cause(error)
        raise DeliveryError(f"{description} ({cause})." if cause else f"{description}.") from error
    finally:
        # Django leaves the connection open if STARTTLS or authentication fails.
        with suppress(OSError):
            mailer.close()


def _get_cause(error: OSError) -> str:
    """Return the server's reply, or the operating system's description."""
    match error:
        case smtplib.SMTPRecipientsRefused(recipients=recipients):
            code, reply = next(iter(recipients.values()))
        case smtplib.SMTPResponseException(smtp_code=code, smtp_error=bytes(reply)):
            pass
        case ssl.SSLCertVerificationError():
            return error.verify_message
        case _:
            return str(error.strerror or error).rstrip(".")
    return f"{code} {reply.decode(errors='replace')}"
