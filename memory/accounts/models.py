"""Django models for organisations, tenants, memberships, tokens, signing keys and archive progress."""

from secrets import token_hex
from typing import Any, cast
from uuid import uuid4

from django.conf import settings
from django.core.validators import RegexValidator
from django.db import models
from django.urls import reverse
from django.utils import timezone

lazy from memory.services import health
lazy from memory.services.caller import Caller, Role


def generate_graph_name(slug: str) -> str:
    # Graph names are never reused, so a write intended for an old graph cannot reach a new one.
    return f"{slug}.{token_hex(4)}"


_SLUG_VALIDATOR = RegexValidator(r"\A[a-z0-9][a-z0-9_-]*\Z", "Use lower-case letters, digits, - and _.")


class Organisation(models.Model):
    """A group of tenants that share lessons. `graph` names the lessons graph, and is empty until it is created."""

    slug = models.CharField(max_length=60, unique=True, validators=[_SLUG_VALIDATOR])
    graph = models.CharField(max_length=80, blank=True, editable=False)

    class Meta:
        ordering = ("slug",)

    def __str__(self) -> str:
        return self.slug

    def build_caller(self) -> Caller:
        # Tenant slugs cannot contain a dot, so this name cannot collide with one.
        return Caller(f"lessons.{self.slug}", self.graph, "distiller", "admin")


class Tenant(models.Model):
    """One operation or customer. Its data is in the FalkorDB graph named by `graph`."""

    slug = models.CharField(
        max_length=50,
        unique=True,
        validators=[_SLUG_VALIDATOR],
        help_text="Its name in addresses and commands.",
    )
    name = models.CharField(max_length=200, blank=True, help_text="What people see. The slug, if left empty.")
    graph = models.CharField(max_length=80, unique=True, editable=False)
    exercise = models.CharField(max_length=50, blank=True, editable=False)
    archived = models.BooleanField(default=False, help_text="Its pages and tokens stop working. Nothing is deleted.")
    organisation = models.ForeignKey(
        Organisation,
        models.PROTECT,
        blank=True,
        related_name="tenants",
        help_text="Its tenants can read each other's lessons. Left empty, it gets one of its own.",
    )
    # The key for digests of user values stored in the log. It must not appear in any log, export or response.
    digest_key = models.CharField(max_length=64, default=token_hex, editable=False)
    distilled = models.BooleanField(default=False, editable=False)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ("slug",)

    def __str__(self) -> str:
        return self.name or self.slug

    def save(self, *args: Any, **kwargs: Any) -> None:
        if self.organisation_id is None:
            # Always create an organisation: an existing one with the same slug may belong to someone else.
            slug_exists = Organisation.objects.filter(slug=self.slug).exists()
            self.organisation = Organisation.objects.create(
                slug=f"{self.slug}-{token_hex(3)}" if slug_exists else self.slug
            )
        super().save(*args, **kwargs)
        health.wake_worker(self.graph)

    def get_absolute_url(self) -> str:
        return reverse("inbox", args=[self.slug])

    def build_caller(self, name: str = "system", role: Role = "system") -> Caller:
        return Caller(self.slug, self.graph, name, role)


class MembershipQuerySet(models.QuerySet["Membership"]):
    def filter_active(self) -> MembershipQuerySet:
        return self.filter(tenant__archived=False, user__is_active=True).select_related("tenant", "user")


class Membership(models.Model):
    """A person's role in a tenant."""

    class Roles(models.TextChoices):
        VIEWER = "viewer", "Viewer: reads"
        COORDINATOR = "coordinator", "Coordinator: also decides"
        ADMIN = "admin", "Admin: also manages agents and policy"

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=20, choices=Roles)

    objects = MembershipQuerySet.as_manager()

    class Meta:
        ordering = ("tenant", "user__username")
        constraints = (models.UniqueConstraint(fields=["tenant", "user"], name="one_role_in_a_tenant"),)

    def __str__(self) -> str:
        return f"{self.user} in {self.tenant}"

    def build_caller(self) -> Caller:
        return self.tenant.build_caller(self.user.get_username(), cast("Role", self.role))

    @property
    def is_unclaimed(self) -> bool:
        """Whether this member has never signed in and has no password or token."""
        return not (self.user.last_login or self.user.has_usable_password() or self.tokens.exists())


class Invitation(models.Model):
    """The hash of a link that makes its bearer a member. `username` is the intended recipient."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="invitations")
    username = models.CharField(max_length=150)
    role = models.CharField(max_length=20, choices=Membership.Roles)
    hash = models.CharField(max_length=64, unique=True, editable=False)
    inviter = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, editable=False, related_name="+")
    expires = models.DateTimeField(editable=False)

    class Meta:
        ordering = ("tenant", "username")

    def __str__(self) -> str:
        return f"{self.username} to {self.tenant}"

    @property
    def is_expired(self) -> bool:
        return self.expires <= timezone.now()


class PendingAccessChange(models.Model):
    """An outbox row: an access change that is not yet in the tenant's log."""

    key = models.UUIDField(default=uuid4)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="pending_access_changes")
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=30)
    name = models.CharField(max_length=200, blank=True)
    detail = models.CharField(max_length=200, blank=True)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.action} in {self.tenant}"


class Token(models.Model):
    """The hash of an API token. It authenticates an agent or, if `member` is set, a person.

    With `is_device`, it allows only the calls that the field device's page makes.
    """

    tenant = models.ForeignKey(Tenant, models.PROTECT, related_name="tokens")
    agent = models.CharField(max_length=200, blank=True)
    member = models.ForeignKey(Membership, models.CASCADE, null=True, editable=False, related_name="tokens")
    hash = models.CharField(max_length=64, unique=True, editable=False)
    ends_with = models.CharField(max_length=4, editable=False)
    disabled = models.BooleanField(default=False)
    is_device = models.BooleanField(default=False, db_default=False, editable=False)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ("tenant", "agent", "created")

    def __str__(self) -> str:
        return f"{self.holder} (…{self.ends_with})"

    @property
    def holder(self) -> str:
        return self.member.user.get_username() if self.member else self.agent


class SigningKey(models.Model):
    """The public key of a current or former signing key pair. `id` is its `kid`."""

    id = models.CharField(primary_key=True, max_length=16, editable=False)
    public_key = models.JSONField(editable=False)
    published_until = models.DateTimeField(null=True, blank=True, help_text="Its grants verify until then.")
    has_leaked = models.BooleanField(
        default=False,
        db_default=False,
        help_text="Stop publishing this former key, so that its grants and evidence no longer verify.",
    )

    def __str__(self) -> str:
        return self.id


class Shipped(models.Model):
    """The last archived event of a graph's log. It is stored outside the graph and the archive to detect truncation of
    either.
    """

    graph = models.CharField(max_length=80, unique=True)
    seq = models.BigIntegerField(default=0)
    hash = models.CharField(max_length=64, blank=True)

    def __str__(self) -> str:
        return f"{self.graph} to event {self.seq}"
