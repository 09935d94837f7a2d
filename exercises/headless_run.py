"""Play a whole story unattended, in temporary graphs."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context

import django

from exercises import runner
from exercises.story import Story, StoryOptions
from memory.services.caller import Caller


@contextmanager
def open_temporary_run(story: Story, options: StoryOptions) -> Iterator[Caller]:
    coordinator = runner.create_run("rehearsal", story, story.build_setup(options))
    try:
        yield coordinator
    finally:
        runner.delete_run(coordinator, story)


def play_story(coordinator: Caller, story: Story) -> Iterator[runner.StepView]:
    with ExitStack() as process_stack:
        executor = None
        for step in story.steps:
            if step.new_process:
                process_stack.close()
                executor = process_stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"), django.setup))
            if executor:
                executor.submit(runner.play_step, coordinator, simulate_operator=True).result()
            else:
                runner.play_step(coordinator, simulate_operator=True)
            yield runner.get_progress(coordinator).steps[-1]
