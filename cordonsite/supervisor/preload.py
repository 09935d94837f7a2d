"""Usage: python -m cordonsite.supervisor.preload MODULE [ARGUMENT ...]

Import the application, wait until standard input is closed, and then act as `python -m MODULE`. `up` starts its
children this way, so that they import their code while the database loads, but use nothing before it is prepared.
"""

import gc
import os
import runpy
import sys

lazy from django.urls import get_resolver

lazy from cordonsite.celery import app


def main() -> None:
    del sys.argv[0]
    module_name = sys.argv[0]
    # Imports create few garbage cycles and many objects, so collections would only cost time.
    gc.disable()
    if module_name == "uvicorn":
        __import__("cordonsite.asgi")
        get_resolver().url_patterns  # noqa: B018
    else:
        os.environ["CELERY_SKIP_CHECKS"] = "1"
        app.loader.import_default_modules()
    gc.freeze()
    gc.enable()
    sys.stdin.read()
    runpy.run_module(module_name, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
