"""The websocket of an open page. It only signals that the data changed; the page then refetches itself."""

from typing import Any
from urllib.parse import urlsplit

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings

from memory.accounts.models import Membership
from memory.views import subscribers

CLOSE_NOT_A_MEMBER = 4404
READING_PREFIX = "reading "


class PageUpdateConsumer(AsyncJsonWebsocketConsumer):
    """Serves /ws/SLUG/. The page also polls every few seconds, which recovers from missed notifications."""

    # The tenant's `SubscriberGroup` subscribes to the channel layer for this consumer.
    channel_layer_alias = "none"
    user_id: int
    session_key: str

    async def connect(self) -> None:
        self.slug = self.scope["path"].removeprefix("/ws/").removesuffix("/")
        if not (self._has_trusted_origin() and (member := await database_sync_to_async(self._find_membership)())):
            await self.close()
            return
        self.user_id, self.session_key = member.user.pk, self.scope["session"].session_key or ""
        await self.accept()
        await self.receive()

    async def disconnect(self, code: int) -> None:
        subscribers.remove_subscriber(self.slug, self)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None, **kwargs: Any) -> None:
        # Only the inbox page sends `READING_PREFIX`, followed by the id of its open card.
        _, prefix, card_id = (text_data or "").partition(READING_PREFIX)
        await subscribers.request_status(self.slug, self, card_id[:40] if prefix else None)

    async def notify(self, message: subscribers.Message | None) -> None:
        await (self.send_json(message) if message else self.close(CLOSE_NOT_A_MEMBER))

    def _has_trusted_origin(self) -> bool:
        headers = {name: value.decode("latin-1") for name, value in self.scope["headers"]}
        origin = headers.get(b"origin", "")
        return origin in settings.CSRF_TRUSTED_ORIGINS or urlsplit(origin).netloc == headers.get(b"host")

    def _find_membership(self) -> Membership | None:
        user, session = self.scope["user"], self.scope["session"]
        if not (user and user.is_authenticated and session.exists(session.session_key or "")):
            return None
        return Membership.objects.filter_active().filter(user=user.pk, tenant__slug=self.slug).first()
