from django.urls import path
from django.views.decorators.http import require_POST

from memory.assistant import views

urlpatterns = [
    path("assistant/", views.show_assistant, name="assistant"),
    path("assistant/ask/", require_POST(views.ask_assistant), name="ask"),
    path("crew/", views.show_crew, name="crew"),
    path("crew/observe/", require_POST(views.submit_crew_observation), name="crew-observe"),
    path("crew/ask/", require_POST(views.submit_crew_task), name="ask-crew"),
]
