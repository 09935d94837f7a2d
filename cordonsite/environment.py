"""Read settings from the environment and the data directory."""

import os
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from secrets import token_urlsafe
from urllib.parse import unquote, urlsplit
lazy import ssl

from django.core.exceptions import ImproperlyConfigured
lazy from filelock import FileLock
lazy from redis.connection import parse_url

MAX_SOCKET_PATH = 100

is_read_only = False
"""If set before the settings are loaded, they create no file and use a throwaway secret key."""


def open_data_dir(default: Path) -> Path:
    directory = Path(os.environ.get("CORDON_DATA_DIR") or default).expanduser().resolve()
    if not is_read_only:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def load_or_create_secret_key(directory: Path) -> str:
    if is_read_only:
        return token_urlsafe(50)
    path = directory / "secret-key"
    with FileLock(directory / "secret-key.lock"):
        path.touch(mode=0o600)
        if not path.read_text():
            with path.open("w") as file:
                file.write(token_urlsafe(50))
                file.flush()
                os.fsync(file.fileno())
        return path.read_text()


def get_socket_path(directory: Path) -> Path:
    """Return the engine's socket path: in `directory`, or under /tmp if that is too long or needs URL quoting."""
    path = directory / "engine.sock"
    if is_read_only or (len(bytes(path)) <= MAX_SOCKET_PATH and path.as_uri() == f"file://{path}"):
        return path
    private_directory = Path("/tmp", f"cordon-{sha256(bytes(directory)).hexdigest()[:16]}")
    private_directory.mkdir(mode=0o700, exist_ok=True)
    if private_directory.lstat().st_uid != os.getuid():
        raise ImproperlyConfigured(
            f"{private_directory} belongs to another user. Remove it, or use a shorter CORDON_DATA_DIR."
        )
    return private_directory / path.name


def split_tls_options(url: str) -> tuple[str, dict[str, object]]:
    """Return a `rediss://` URL without its query, and the TLS options of that query over verifying defaults."""
    url_options = parse_url(url)  # type: ignore[no-untyped-call]
    options = {name: value for name, value in url_options.items() if name.startswith("ssl_")}
    return url.partition("?")[0], {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True} | options


def build_mailers(url: str) -> dict[str, object]:
    if not url:
        return {}
    server, ports = urlsplit(url), {"smtp": 25, "smtp+tls": 587, "smtps": 465}
    if server.scheme not in ports or not server.hostname:
        raise ImproperlyConfigured("CORDON_EMAIL_URL must look like smtp+tls://USER:PASSWORD@HOST:587.")
    options = {
        "host": server.hostname,
        "port": server.port or ports[server.scheme],
        "username": unquote(server.username or ""),
        "password": unquote(server.password or ""),
        "use_tls": server.scheme == "smtp+tls",
        "use_ssl": server.scheme == "smtps",
        "timeout": 10,
    }
    return {"default": {"BACKEND": "django.core.mail.backends.smtp.EmailBackend", "OPTIONS": options}}


def build_identity_providers(environment: Mapping[str, str]) -> dict[str, object]:
    issuer, client, secret = values = [
        environment.get(f"CORDON_OIDC_{part}") for part in ("ISSUER", "CLIENT_ID", "SECRET")
    ]
    if not any(values):
        return {}
    if not all(values):
        raise ImproperlyConfigured("CORDON_OIDC_ISSUER, CORDON_OIDC_CLIENT_ID and CORDON_OIDC_SECRET go together.")
    app = {"provider_id": "sso", "name": "single sign-on", "client_id": client, "secret": secret}
    return {"openid_connect": {"OAUTH_PKCE_ENABLED": True, "APPS": [app | {"settings": {"server_url": issuer}}]}}


def read_last_address(directory: Path) -> str:
    """Return the URL at which `up` last listened, for commands that print links."""
    path = directory / "address"
    return path.read_text() if path.exists() else "http://127.0.0.1:8000"


def save_address(directory: Path, address: str) -> None:
    # Write only on a change, so that a restart succeeds on a full disk.
    if address != read_last_address(directory):
        (directory / "address").write_text(address)
