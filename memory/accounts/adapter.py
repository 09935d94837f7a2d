"""Allauth adapters that disable sign-up and admit users by invitation only."""

from secrets import token_hex
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.contrib.auth.views import INTERNAL_RESET_SESSION_TOKEN
from django.db.models import Q
from django.http import HttpRequest
from django.urls import is_valid_path

from memory.accounts import invitations
from memory.accounts.models import Invitation
from memory.accounts.views import SetPasswordView


class InvitationOnlyAccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def is_reauthentication_required(self, *, app: str) -> bool:
        """Exempt SSO-only users: they cannot reauthenticate, which blocks adding an authenticator."""
        return bool(
            super().is_reauthentication_required(app=app) and self.get_reauthentication_methods(self.request.user)
        )

    def add_message(self, *args: object, **kwargs: object) -> None:
        """Discard the message. The console displays none, so they would accumulate until the user opened the admin."""


class InvitationOnlySocialAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """Connect a new identity to the account identified by a password link, a verified email or an invitation."""
        if sociallogin.is_existing:
            return
        next_url_match = is_valid_path(sociallogin.state.get("next") or "/")
        link_arguments = next_url_match.kwargs if next_url_match else {}
        if user := _find_user_by_password_link(request, link_arguments.get("uidb64", "")):
            sociallogin.state["next"] = "/"
        if user := user or _find_user_by_verified_email(sociallogin):
            # Someone else may have created the account with this name and may know its password.
            user.set_unusable_password()
            user.save()
        elif invitation := invitations.find_invitation(link_arguments.get("invitation_secret", "")):
            user = invitations.accept_invitation(invitation, _build_user(invitation)).user
            sociallogin.state["next"] = invitation.tenant.get_absolute_url()
        if user:
            sociallogin.connect(request, user)


def _find_user_by_password_link(request: HttpRequest, encoded_id: str) -> User | None:
    user: User | None = SetPasswordView().get_user(encoded_id) if encoded_id else None
    is_valid = default_token_generator.check_token(user, request.session.get(INTERNAL_RESET_SESSION_TOKEN))
    return user if is_valid else None


def _find_user_by_verified_email(sociallogin: Any) -> User | None:
    verified_email = next((address.email for address in sociallogin.email_addresses if address.verified), None)
    match (
        list(User.objects.filter(Q(username__iexact=verified_email) | Q(email__iexact=verified_email)))
        if verified_email
        else []
    ):
        case [user] if not user.socialaccount_set.exists():  # type: ignore[attr-defined]
            return user
    return None


def _build_user(invitation: Invitation) -> User:
    user = User(username=invitation.username)
    if User.objects.filter(username__iexact=user.username).exists():
        user.username = f"{user.username[:140]}-{token_hex(2)}"
    user.set_unusable_password()
    return user
