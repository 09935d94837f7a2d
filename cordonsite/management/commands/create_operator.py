from argparse import ArgumentParser
from typing import Any

from cordonsite.supervisor.base import InstanceCommand, require_tenant
from memory.accounts import accounts, members
from memory.accounts.audit_outbox import COMMAND_LINE_ACTOR, record_change
from memory.accounts.models import Membership, Token


class Command(InstanceCommand):
    help = "Give a person a role in a tenant, and print a link with which they can set a password."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--tenant", required=True)
        parser.add_argument("--role", required=True, choices=Membership.Roles.values)
        parser.add_argument("--token", action="store_true", help="Also print an API token, as the last line.")

    def handle(self, *, name: str, tenant: str, role: str, token: bool, **options: Any) -> None:
        member = members.grant_role(accounts.find_or_build_user(name), require_tenant(tenant), role, COMMAND_LINE_ACTOR)
        if member.user.last_login:
            self.stdout.write(f"{member.user} is an account that someone already uses. Check that it is whom you mean.")
            record_change(member.tenant, COMMAND_LINE_ACTOR, "password_link_issued", member.user.username)
        self.stdout.write(
            f"{member.user} is now {role} in {tenant}. This link sets a password, once, within three days:"
        )
        self.stdout.write(accounts.build_password_link(member.user))
        if token:
            self.stdout.write("API token, shown only now:")
            self.stdout.write(accounts.issue_token(Token(tenant=member.tenant, member=member), COMMAND_LINE_ACTOR))
