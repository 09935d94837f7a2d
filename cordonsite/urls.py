from allauth.account import views as account
from allauth.account.decorators import secure_admin_login
from allauth.socialaccount import views as social
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.contrib import admin
from django.urls import include, path
from django.views.generic import TemplateView

from memory.accounts.views import SetPasswordView, open_invitation
from memory.views.home import list_published_keys, show_home

admin.site.login = secure_admin_login(admin.site.login)  # type: ignore[method-assign]

handler403 = "memory.accounts.forbidden_views.show_permission_denied"

urlpatterns = [
    path("", show_home, name="home"),
    path("t/<slug:slug>/", include("approvals.urls")),
    path("t/<slug:slug>/", include("memory.views.urls")),
    path("t/<slug:slug>/", include("memory.assistant.urls")),
    path("t/<slug:slug>/", include("memory.imports.urls")),
    path("t/<slug:slug>/", include("exercises.urls")),
    path("device/", include("memory.views.device")),
    path(".well-known/jwks.json", list_published_keys),
    path("admin/", admin.site.urls),
    path("accounts/login/", account.login, name="account_login"),
    path("accounts/logout/", account.logout, name="account_logout"),
    path("accounts/inactive/", account.account_inactive, name="account_inactive"),
    path("accounts/password/", account.password_change, name="account_change_password"),
    path(
        "accounts/no-password/",
        TemplateView.as_view(template_name="account/password_set.html"),
        name="account_set_password",
    ),
    path("accounts/invitation/<str:invitation_secret>/", open_invitation, name="invitation"),
    path("accounts/set-password/<uidb64>/<token>/", SetPasswordView.as_view(), name="set-password"),
    path("accounts/reauthenticate/", account.reauthenticate, name="account_reauthenticate"),
    path("accounts/two-factor/", include("allauth.mfa.urls")),
    path("accounts/sso/cancelled/", social.login_cancelled, name="socialaccount_login_cancelled"),
    path("accounts/oidc/<provider_id>/login/", oidc.login, name="openid_connect_login"),
    path("accounts/oidc/<provider_id>/login/callback/", oidc.callback, name="openid_connect_callback"),
]
