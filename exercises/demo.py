"""Install and restart the exercises as tenants that users can sign in to."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction

from exercises import runner
from exercises.catalogue import STORIES
from exercises.earthquake import district
from exercises.exercise_context import COORDINATOR_NAME
from exercises.story import Setup, Story, StoryOptions
from memory.accounts import organisations
from memory.accounts.models import Membership, Tenant
from memory.imports.models import Basemap
from memory.services import exercise
from memory.services.caller import COORDINATORS, Caller
from memory.services.change_feed import publish_change

ORGANISATION = "exercises"


def install_exercises(admins: Collection[User], options: StoryOptions) -> None:
    """Create each missing exercise tenant. Restart an existing one only if `options` change its setup."""
    has_custom_options, options = options != StoryOptions(), replace(options, swarm=True)
    for story in STORIES.values():
        slug = f"{story.name}-exercise"
        tenant = Tenant.objects.filter(slug=slug).first()
        if tenant is None:
            _create_tenants(slug, story, options, admins)
        elif tenant.exercise and has_custom_options:
            setup = story.build_setup(options)
            if not setup.items() <= exercise.get_script(tenant.build_caller()).setup.items():
                restart_exercise(tenant.build_caller(COORDINATOR_NAME, "admin"), setup)
                _store_basemap(tenant, options)


def restart_exercise(caller: Caller, setup: Setup | None = None) -> Caller:
    """Replace the run with a new one, played through its opening steps. Return `caller` bound to the new graph."""
    caller.require_role(COORDINATORS)
    script = exercise.get_script(caller)
    story = STORIES[script.name]
    runner.distil_finished_run(caller, Tenant.objects.get(slug=caller.tenant).organisation)
    new_caller = _play_opening_steps(caller.tenant, story, setup or script.setup)
    with transaction.atomic():
        pairs = list(
            zip(runner.list_story_tenants(caller, story), runner.list_story_tenants(new_caller, story), strict=True)
        )
        updated_counts = [
            Tenant.objects.filter(graph=old_run.graph).update(graph=new_run.graph, distilled=False)
            for (old_run, _), (new_run, _) in pairs
        ]
    runner.delete_run(caller if updated_counts[0] else new_caller, story)
    for (old_run, _), _ in pairs:
        publish_change(old_run.tenant, 0)
    return Tenant.objects.get(slug=caller.tenant).build_caller(caller.name, caller.role)


def _create_tenants(slug: str, story: Story, options: StoryOptions, admins: Collection[User]) -> None:
    for caller, tenant_story in runner.list_story_tenants(
        _play_opening_steps(slug, story, story.build_setup(options)), story
    ):
        fields: dict[str, Any] = {"name": tenant_story.title, "exercise": tenant_story.name, "graph": caller.graph}
        # A neighbour story represents another company, so its tenant does not join the organisation.
        if tenant_story is story:
            fields["organisation"] = organisations.get_or_create_organisation(ORGANISATION)
        tenant, _ = Tenant.objects.get_or_create(slug=caller.tenant, defaults=fields)
        if tenant.graph == caller.graph:
            _store_basemap(tenant, options)
            Membership.objects.bulk_create(Membership(tenant=tenant, user=user, role="admin") for user in admins)


def _store_basemap(tenant: Tenant, options: StoryOptions) -> None:
    if tenant.exercise == "earthquake":
        Basemap.save_features(tenant, district.load_features(options.map_path), osm=True)


def _play_opening_steps(slug: str, story: Story, setup: Setup) -> Caller:
    coordinator = runner.create_run(slug, story, setup)
    for _ in range(story.opening_step_count):
        runner.play_step(coordinator, with_model=False)
    return coordinator
