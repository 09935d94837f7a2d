"""Email and webhooks through the real worker, across a crash."""

import email
import email.policy
import os
import signal

import pytest
from aiosmtpd.controller import Controller

from tests.support.instance import CordonInstance, find_free_port, suspend_processes, wait_until
from tests.support.webhook_receiver import run_webhook_receiver


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.mark.long
def test_notifications_are_delivered_after_a_worker_crash_and_a_receiver_outage(tmp_path):
    mailbox = Mailbox()
    smtp = Controller(mailbox, hostname="127.0.0.1", port=find_free_port())
    smtp.start()
    settings = {"CORDON_EMAIL_URL": f"smtp://127.0.0.1:{smtp.port}", "CORDON_ALLOW_PRIVATE_WEBHOOKS": "1"}
    try:
        with run_webhook_receiver() as webhook, CordonInstance(tmp_path, "--no-demo", **settings) as cordon:
            admin_client, webhook.status = cordon.create_tenant("flood", "rescue"), 503
            target = admin_client.post_json("/targets", address=webhook.url)
            admin_client.post_json("/targets", address="backup@example.org", escalate_after_seconds=1, urgency="urgent")
            with suspend_processes(cordon.process.pid):
                os.kill(cordon.get_child_pids()["worker"], signal.SIGKILL)
                cordon.add_agent(admin_client, "team").send_claim("नदी\u2028Bcc: x", "live_victims", 2)
            wait_until(lambda: admin_client.list_items("/targets")[0]["error"])
            webhook.status = 200
            [message], [mail] = wait_until(lambda: webhook.list_verified_messages(target)), wait_until(lambda: mailbox)
    finally:
        smtp.stop()
    assert [item["kind"] for item in message["items"]] == ["grave_unbelieved", "promote"]
    assert mail["Subject"] == "[flood] Not acknowledged: Urgent. नदी Bcc: x: 2 people may be alive"
    assert mail["To"] == "backup@example.org"
    assert mail["Bcc"] is None
    assert f"{cordon.url}/t/flood/" in mail.get_content()
