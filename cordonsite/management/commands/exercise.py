from argparse import ArgumentParser
from textwrap import fill
from typing import Any

from django.core.management import CommandError

from bench.policies import late_report
from cordonsite.supervisor.base import InstanceCommand
from exercises import headless_run, runner
from exercises.catalogue import STORIES
from exercises.demo import ORGANISATION
from exercises.options import add_story_options, parse_story_options
from exercises.story import Scorecard
from memory.accounts import organisations


class Command(InstanceCommand):
    help = "Play an exercise to its end in a throwaway tenant, checking each step."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", choices=STORIES)
        parser.add_argument("--swarm", action="store_true", help="Let the earthquake's teams choose their first sites.")
        parser.add_argument("--organisation", default=ORGANISATION, help="Whose lessons it adds to.")
        add_story_options(parser)

    def handle(self, *, name: str, organisation: str, **options: Any) -> None:
        story, check_results, learning_organisation = (
            STORIES[name],
            [],
            organisations.get_or_create_organisation(organisation),
        )
        with headless_run.open_temporary_run(story, parse_story_options(options)) as caller:
            for step in headless_run.play_story(caller, story):
                check_results += self._print_step(step)
            runner.distil_finished_run(caller, learning_organisation)
            for neighbour, part in runner.list_story_tenants(caller, story)[1:]:
                self.stdout.write(f"\n{part.title}")
                for step in runner.get_progress(neighbour).steps:
                    check_results += self._print_step(step)
            if scorecard := runner.build_scorecard(caller):
                self._print_scorecard(scorecard)
                check_results += [row.answers[-1].right for row in scorecard.rows]
            if name == "earthquake":
                self._print_policies(late_report.describe_outcomes(caller))
        self.stdout.write(f"\n{sum(check_results)} of {len(check_results)} checks hold.")
        if not all(check_results):
            raise CommandError("The exercise did not go as its script says.")

    def _print_step(self, step: runner.StepView) -> list[bool]:
        self.stdout.write(f"{step.time}  {step.narration}  (By {'; '.join(step.written_by)}.)")
        for choice in step.choices:
            outcome = f"loses {choice.site} to {choice.lost_to}" if choice.lost_to else f"takes {choice.site}"
            self.stdout.write(f"              {choice.team} {outcome}: {choice.reason}")
        for check in step.checks:
            self.stdout.write(f"       {'ok    ' if check.holds else 'FAILED'} {check.text}")
        return [check.holds for check in step.checks]

    def _print_scorecard(self, card: Scorecard) -> None:
        lines = [
            (card.title, card.columns),
            *((row.question, ["right" if answer.right else "-" for answer in row.answers]) for row in card.rows),
            (f"Right, of {len(card.rows)}", list(map(str, card.totals))),
        ]
        width = max(len(label) for label, _ in lines)
        self.stdout.write("")
        for label, cells in lines:
            self.stdout.write(label.ljust(width) + "".join(f"{cell:>14}" for cell in cells))
        self.stdout.write(fill(card.caveat, 110))

    def _print_policies(self, outcomes: dict[str, str]) -> None:
        if outcomes:
            self.stdout.write("\nWhat the late report does under five policies (see docs/comparison.md):")
        for policy, outcome in outcomes.items():
            self.stdout.write(f"  {policy:25}It {outcome}.")
