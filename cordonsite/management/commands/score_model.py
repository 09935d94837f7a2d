from typing import Any

from django.core.management import CommandError

from bench.model_evaluation import ExtractionScore, QuestionScore, evaluate_model
from cordonsite.supervisor.base import InstanceCommand
from memory.assistant import llm


class Command(InstanceCommand):
    help = "Score the configured model on extraction and on the assistant's questions. It sends only fiction."

    def handle(self, **options: Any) -> None:
        if not llm.is_configured():
            raise CommandError("Set CORDON_MODEL first. See docs/models.md.")
        llm.validate_settings()
        texts: list[ExtractionScore] = []
        questions: list[QuestionScore] = []
        for score in evaluate_model():
            if isinstance(score, ExtractionScore):
                texts.append(score)
                counts = (
                    f"{score.correct_count} of {score.expected_count} found, {score.wrong_count} wrong, "
                    f"{score.blocked_count} stopped"
                )
                self.stdout.write(f"{score.text}\n    {score.failure or counts}")
            else:
                questions.append(score)
                verdict = f"{'right' if score.is_correct else 'not right'}: {score.answer!r}"
                self.stdout.write(f"{score.question}\n    {score.failure or verdict}")
        self.stdout.write(
            f"\nExtraction: {sum(t.correct_count for t in texts)} of "
            f"{sum(t.expected_count for t in texts)} claims found. "
            f"Of its other claims, {sum(t.blocked_count for t in texts)} were dropped or held for a person, "
            f"and {sum(t.wrong_count for t in texts)} got past the checks. "
            f"{sum(bool(t.failure) for t in texts)} texts got no answer."
            f"\nAssistant: {sum(q.is_correct for q in questions)} of {len(questions)} right. "
            f"Plain rules stood in for {sum(q.answer is None for q in questions)}."
        )
