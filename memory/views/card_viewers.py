"""Tracks which member has which inbox card open. This is informational and is not a lock."""

from collections import defaultdict
from collections.abc import Collection

from django.core.cache import cache

from memory.accounts.models import Membership, Tenant

PRESENCE_TTL_SECONDS = 6


def update_open_cards(tenant: Tenant, updates: Collection[tuple[Membership, str]]) -> dict[str, str]:
    """Record the (member, card id) `updates` whose id is not empty. Return every member's open card id by username."""
    cache.set_many({_format_cache_key(member.pk): id_ for member, id_ in updates if id_}, PRESENCE_TTL_SECONDS)
    members = Membership.objects.filter(tenant=tenant).values_list("pk", "user__username")
    usernames_by_key = {_format_cache_key(pk): name for pk, name in members}
    return {usernames_by_key[key]: card_id for key, card_id in cache.get_many(usernames_by_key).items()}


def group_other_viewers(open_cards: dict[str, str], member: Membership) -> dict[str, list[str]]:
    """Return the usernames in `open_cards` by card id, except that of `member`."""
    viewers_by_card, own_username = defaultdict(list), member.user.get_username()
    for username, card_id in open_cards.items():
        if username != own_username:
            viewers_by_card[card_id].append(username)
    return viewers_by_card


def _format_cache_key(membership_id: int) -> str:
    return f"reading:{membership_id}"
