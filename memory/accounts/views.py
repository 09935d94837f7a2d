"""Views for invitation links and password reset links."""

from typing import Any

from allauth.account.utils import perform_login
from django.contrib.auth.models import User
from django.contrib.auth.views import PasswordResetConfirmView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from memory.accounts import invitations
from memory.accounts.forms import NewAccountForm


@never_cache
def open_invitation(request: HttpRequest, invitation_secret: str) -> HttpResponse:
    invitation, user = invitations.find_invitation(invitation_secret), request.user
    if invitation is None:
        return render(request, "account/invitation.html", status=404)
    if isinstance(user, User) and request.method == "POST":
        return redirect(invitations.accept_invitation(invitation, user).tenant)
    form = NewAccountForm(invitation, request.POST if request.method == "POST" else None)
    if form.is_valid():
        member = invitations.accept_invitation(invitation, form.save(commit=False))
        response: HttpResponse = perform_login(request, member.user, redirect_url=member.tenant.get_absolute_url())
        return response
    is_member = invitation.tenant.memberships.filter(user=user.pk).exists()
    return render(request, "account/invitation.html", {"invitation": invitation, "form": form, "is_member": is_member})


class SetPasswordView(PasswordResetConfirmView):
    template_name = "account/set_password.html"
    success_url = "/"

    def form_valid(self, form: Any) -> HttpResponse:
        """Sign in through allauth, because Django's own post-reset login would skip the second factor."""
        super().form_valid(form)
        response: HttpResponse = perform_login(self.request, self.user, redirect_url=self.success_url)
        return response
