"""URL patterns for the exercise pages."""

from django.urls import path
from django.views.decorators.http import require_POST

from exercises import views

urlpatterns = [
    path("exercise/", views.show_story, name="exercise"),
    path("drills/", views.show_drills, name="drills"),
    path("drills/run/", require_POST(views.run_drill), name="drill"),
    path("swarm/", views.show_swarm, name="swarm"),
    path("exercise/<str:control>/", require_POST(views.operate_exercise), name="operate-exercise"),
]
