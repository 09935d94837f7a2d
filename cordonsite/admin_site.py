"""Django's admin, which loads the apps' admin modules with the URLconf instead of in every process."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.apps import SimpleAdminConfig


class LazyAdminConfig(SimpleAdminConfig):
    default_site = "cordonsite.admin_site.LazyAdminSite"


class LazyAdminSite(admin.AdminSite):
    def get_urls(self) -> list[Any]:
        admin.autodiscover()
        return super().get_urls()
