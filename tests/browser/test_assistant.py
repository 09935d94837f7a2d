"""The real worker, calling an OpenAI-compatible server over HTTP, with the assistant open in a browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser_fixtures import sign_in
from tests.support.instance import CordonInstance, wait_until
from tests.support.scripted_model import build_extraction, run_chat_server


@pytest.mark.long
def test_an_observation_is_extracted_and_an_open_answer_is_marked_outdated(page, tmp_path):
    with run_chat_server() as model:
        settings = {"CORDON_MODEL": "small:1b", "CORDON_MODEL_BASE_URL": model.url, "OPENAI_API_KEY": "not-for-you"}
        with CordonInstance(tmp_path, **settings) as cordon:
            assert model.requests == []
            admin_client = cordon.create_tenant("flood", "rescue")
            cordon.create_operator("admin", "flood", "coordinator")
            team = cordon.add_agent(admin_client, "boat")
            epoch = team.acquire_lease("B-2")

            model.replies += [429, {"content": json.dumps(build_extraction(("Three alive", "live_victims", 3)))}]
            observation = team.post_json(
                "/observations", id="1", subject="B-2", epoch=epoch, text="Three alive on the roof."
            )
            fact = team.get_json(f"/observations/{observation['id']}", wait=60)["claims"][0]["fact"]
            assert observation["status"] == "pending"
            assert fact["value"] == 3
            assert fact["status"] == "active"
            request = model.requests[-1]
            assert request["path"] == "/v1/chat/completions"
            assert request["model"] == "small:1b"
            assert request["key"] == "Bearer none"

            call = {"id": "c", "type": "function", "function": {"name": "beliefs", "arguments": "{}"}}
            model.replies += [{"tool_calls": [call]}, {"content": f"There are 3 alive at B-2 [{fact['id']}]."}]
            sign_in(page, cordon)
            page.goto(f"{cordon.url}/t/flood/assistant/")
            page.get_by_label("Question").fill("Anyone?")
            page.get_by_role("button", name="Ask", exact=True).click()
            expect(page.locator(".turn")).to_contain_text("There are 3 alive at B-2 [why].")
            expect(page.locator(".turn")).to_contain_text("Written by small:1b.")
            team.send_claim("B-2", "live_victims", 1, epoch=epoch)
            expect(page.locator(".turn .notice")).to_contain_text("It is now 1.")

            model.replies += [{"content": "There are 9 alive at B-2."}]
            page.get_by_label("Question").fill("And now, at B-2?")
            page.keyboard.press("Enter")
            expect(page.locator(".turn").first).to_contain_text("My last answer is out of date.")
            expect(page.locator(".turn").first).to_contain_text("plain rules, since the model's answer held a number")

            exercise_client = cordon.create_operator("admin", "incident-exercise", "admin")
            exercise_client.post_json("/sources/webhook/revoke", reason="Compromised.")
            model.replies += [400]
            step_count = len(exercise_client.post_json("/exercise/step")["steps"])
            [step] = wait_until(lambda: exercise_client.get_json("/exercise")["steps"][step_count:])
            assert step["written_by"] == ["plain rules, since the model's server answered 400"]
