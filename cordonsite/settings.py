"""Django settings. Every environment variable is optional; docs/settings.md lists them."""

import json
import logging
import os
import re
import sysconfig
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

import dj_database_url
from django.conf import global_settings
from django.utils.csp import CSP
from platformdirs import user_data_path

from cordonsite import environment

BASE_DIR = Path(__file__).resolve().parent.parent
_in_checkout = (BASE_DIR / "manage.py").exists()
DATA_DIR = environment.open_data_dir(default=BASE_DIR / "data" if _in_checkout else user_data_path("cordon"))
PROGRAM = BASE_DIR / "run" if _in_checkout else Path(sysconfig.get_path("scripts"), "cordon")
PROGRAM_NAME = "./run" if _in_checkout else "cordon"

# The wheel puts templates/ and static/ inside a package, since site-packages is shared.
_asset_root = BASE_DIR if _in_checkout else BASE_DIR / "cordonsite" / "assets"
SECRET_KEY = os.environ.get("CORDON_SECRET_KEY") or environment.load_or_create_secret_key(DATA_DIR)
DEBUG = False

# Addresses

PUBLIC_URL = (os.environ.get("CORDON_PUBLIC_URL") or environment.read_last_address(DATA_DIR)).rstrip("/")
_public = urlsplit(PUBLIC_URL)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", re.sub(r":\d+$", "", _public.netloc)]
ALLOWED_HOSTS += os.environ.get("CORDON_ALLOWED_HOSTS", "").replace(",", " ").split()
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = _public.scheme == "https"
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if SECURE_SSL_REDIRECT else 0
# HSTS for subdomains and preloading affect other hosts of the domain, so they are left to its owner.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
if _public.hostname in ("localhost", "127.0.0.1", "::1"):
    # These checks require TLS, which loopback traffic does not need.
    SILENCED_SYSTEM_CHECKS += ["security.W004", "security.W008", "security.W012", "security.W016"]
# Browsers share cookies between ports, so two instances on one host need different cookie names.
SESSION_COOKIE_NAME = f"cordon-{sha256(f'cookie {SECRET_KEY}'.encode()).hexdigest()[:8]}"

# The threads that each worker has for each Celery queue.
EMBEDDING_MODEL = os.environ.get("CORDON_EMBEDDING_MODEL", "")
WORKER_QUEUES = {
    "welfare": 8,
    "archive": 4,
    "notifications": 32,
    # Threads start on demand. With this many, targets that hang leave some free.
    "urgent-notifications": 128,
    "imports": 4,
    "previews": 2,
    "models": 8,
    # Short tasks that enqueue or monitor the work of other queues, and must run while those are blocked.
    "dispatch": 8,
    "maintenance": 4,
    **({"embeddings": 1} if EMBEDDING_MODEL else {}),
}

# Databases

ENGINE_SOCKET = None if os.environ.get("CORDON_FALKORDB_URL") else environment.get_socket_path(DATA_DIR)
FALKORDB_URL = os.environ.get("CORDON_FALKORDB_URL") or f"unix://{ENGINE_SOCKET}"
FALKORDB_MODULE = (_module := os.environ.get("CORDON_FALKORDB_MODULE")) and str(Path(_module).resolve())
FALKORDB_REPLICAS = int(_replicas) if (_replicas := os.environ.get("CORDON_FALKORDB_REPLICAS")) else None
REDIS_URL = os.environ.get("CORDON_REDIS_URL") or re.sub(r"^falkor", "redis", FALKORDB_URL.split()[0])

if _database_url := os.environ.get("CORDON_DATABASE_URL"):
    _database = dj_database_url.parse(_database_url, conn_health_checks=True)
    # A blocked task keeps its connection, so there must be one for every worker thread.
    # A thread that sends a notification returns its connection before it waits.
    _pool_size = 12 + sum(count for name, count in WORKER_QUEUES.items() if not name.endswith("notifications"))
    _pool = {"pool": {"min_size": 1, "max_size": _pool_size}} if "postgres" in _database["ENGINE"] else {}
    DATABASES = {"default": {**_database, "OPTIONS": _database.get("OPTIONS", {}) | _pool}}
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": DATA_DIR / "accounts.sqlite3",
            "CONN_MAX_AGE": None,
            "OPTIONS": {"init_command": "PRAGMA journal_mode=WAL", "transaction_mode": "IMMEDIATE", "timeout": 20},
        }
    }

_local_archive = {
    "BACKEND": "memory.archive.disk.SyncedStorage",
    "OPTIONS": {"location": os.environ.get("CORDON_ARCHIVE_DIR") or DATA_DIR / "archive", "allow_overwrite": True},
}
STORAGES = global_settings.STORAGES | {
    "archive": json.loads(os.environ.get("CORDON_ARCHIVE_STORAGE") or "{}") or _local_archive
}

CACHES = {"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": REDIS_URL}}
CHANNEL_LAYERS = {
    "default": {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [{"address": REDIS_URL}]},
    }
}

CELERY_BROKER_URL = re.sub(r"^unix", "redis+socket", REDIS_URL)
if REDIS_URL.startswith("rediss:"):
    # Celery verifies no certificate by default, and options in the URL would override CELERY_BROKER_USE_SSL.
    CELERY_BROKER_URL, CELERY_BROKER_USE_SSL = environment.split_tls_options(REDIS_URL)
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_RESULT_EXPIRES = None
# A busy worker leaves messages to other workers.
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
# The reduction after a reconnection would count the running tasks of every queue in the process.
CELERY_WORKER_ENABLE_PREFETCH_COUNT_REDUCTION = False
# Each task's queue, and its interval in seconds if it is periodic.
_tasks = {
    "memory.tasks.sweep_welfare": ("welfare", 1),
    "memory.tasks.ship_logs": ("archive", 1),
    "memory.tasks.check_log_shipping": ("dispatch", 2),
    "memory.tasks.update_log_statistics": ("maintenance", 1),
    "memory.tasks.index_words": ("maintenance", 1),
    "memory.tasks.index_vectors": ("embeddings", 1 if EMBEDDING_MODEL else None),
    "memory.tasks.extract_archived_lessons": ("maintenance", 1),
    "memory.tasks.flush_access_changes": ("maintenance", 5),
    "approvals.notifications.tasks.dispatch_notifications": ("dispatch", 1),
    "approvals.notifications.tasks.send_delivery": ("notifications", None),
    "memory.assistant.tasks.dispatch_llm_jobs": ("dispatch", 1),
    "memory.assistant.tasks.run_llm_job": ("models", None),
    "memory.imports.tasks.dispatch_imports": ("dispatch", 1),
    "memory.imports.tasks.build_preview": ("previews", None),
    "memory.imports.tasks.run_import": ("imports", None),
    "exercises.tasks.tick_exercises": ("models", 1),
    "exercises.tasks.play_step": ("models", None),
}
CELERY_TASK_ROUTES = {task: {"queue": queue} for task, (queue, _) in _tasks.items()}
CELERY_BEAT_SCHEDULE = {task: {"task": task, "schedule": seconds} for task, (_, seconds) in _tasks.items() if seconds}

# Rate limits, in requests per second per web process. A batch counts as one request per kilobyte.

TOKEN_RATE = float(os.environ.get("CORDON_TOKEN_RATE") or 3000)
TENANT_RATE = float(os.environ.get("CORDON_TENANT_RATE") or 10_000)

METRICS_TOKEN = os.environ.get("CORDON_METRICS_TOKEN", "")

# Notifications

ALLOW_PRIVATE_WEBHOOKS = os.environ.get("CORDON_ALLOW_PRIVATE_WEBHOOKS") == "1"
SLACK_API_URL = os.environ.get("CORDON_SLACK_API_URL") or "https://slack.com/api/"
DEFAULT_FROM_EMAIL = os.environ.get("CORDON_EMAIL_FROM") or f"cordon@{_public.hostname}"
MAILERS = environment.build_mailers(os.environ.get("CORDON_EMAIL_URL", ""))
# A mail server is optional. Without one, adding an email target returns an error.
SILENCED_SYSTEM_CHECKS += ["mail.W001"]

# Language models. With no CORDON_MODEL, nothing is sent to any.

MODEL = os.environ.get("CORDON_MODEL", "")
FALLBACK_MODEL = os.environ.get("CORDON_FALLBACK_MODEL", "")
MODEL_BASE_URL = os.environ.get("CORDON_MODEL_BASE_URL", "")
MODEL_API_KEY = os.environ.get("CORDON_MODEL_API_KEY", "")
MODEL_SECONDS = float(os.environ.get("CORDON_MODEL_SECONDS") or 45)
EMBEDDING_BASE_URL = os.environ.get("CORDON_EMBEDDING_BASE_URL", "")
EMBEDDING_API_KEY = os.environ.get("CORDON_EMBEDDING_API_KEY", "")

# Django

INSTALLED_APPS = [
    "cordonsite",
    "exercises",
    "memory.assistant",
    "memory.imports",
    "approvals",
    "approvals.notifications",
    "memory",
    "cordonsite.admin_site.LazyAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_htmx",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    # Must follow the apps whose admin pages it unregisters.
    "memory.accounts",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "memory.views.error_middleware.DomainErrorMiddleware",
]
SECURE_CSP = {
    "default-src": [CSP.SELF],
    **{directive: [CSP.NONE] for directive in ("base-uri", "object-src", "frame-ancestors")},
    "form-action": [CSP.SELF],
    # The TOTP enrolment QR code is a data: URL.
    "img-src": [CSP.SELF, "data:"],
}
ROOT_URLCONF = "cordonsite.urls"
# The modules, and packages of modules, whose use cases have a `@route`.
API_ROUTE_MODULES = [
    "memory.services",
    "memory.api.belief_routes",
    "memory.api.gate_routes",
    "memory.api.claude_code_hook",
    "memory.accounts.accounts",
    "memory.accounts.organisations",
    "memory.archive.redaction",
    "memory.assistant.job_handlers",
    "approvals.notifications.targets",
    "approvals.notifications.slack.app_setup",
    "exercises.controls",
    "exercises.runner",
]
# The class with which `memory.services.sessions` finds out whether an answer is out of date.
ANSWER_CHECKER = "memory.assistant.answer_checker.AnswerChecker"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_asset_root / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["django.templatetags.static", "memory.templatetags.console", "memory.templatetags.links"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_asset_root / "static"]
TIME_ZONE = "UTC"
USE_I18N = False
# The largest of the API's own body limits.
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * 1024 * 1024

# Authentication

AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
CSRF_FAILURE_VIEW = "memory.accounts.forbidden_views.show_csrf_failure"
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "memory.accounts.adapter.InvitationOnlyAccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_DEFAULT_HTTP_PROTOCOL = _public.scheme
ACCOUNT_REAUTHENTICATION_METHODS = ["password", "mfa"]
MFA_TOTP_ISSUER = "Cordon"
# Accept the adjacent time steps, for clock skew and typing time.
MFA_TOTP_TOLERANCE = 1
SOCIALACCOUNT_ADAPTER = "memory.accounts.adapter.InvitationOnlySocialAdapter"
SOCIALACCOUNT_PROVIDERS = environment.build_identity_providers(os.environ)
# Start OIDC sign-in with a link, so that the CSP's `form-action` needs no exception.
SOCIALACCOUNT_LOGIN_ON_GET = True

logging.captureWarnings(True)
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "cordonsite.log_format.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django.request": {"level": "ERROR"},
        # Remove these loggers' own handlers, which would print the data that JsonFormatter omits.
        **{name: {"level": "WARNING", "handlers": [], "propagate": True} for name in ("django", "uvicorn", "celery")},
    },
}
