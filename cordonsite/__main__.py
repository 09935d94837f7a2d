import os
import sys

from django.core.management import execute_from_command_line

from cordonsite import environment


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "cordonsite.settings")
    subcommand = sys.argv[1] if sys.argv[1:] else "help"
    environment.is_read_only = subcommand in ("help", "version", "--version") or sys.argv[-1] in ("-h", "--help")
    execute_from_command_line(sys.argv)


if __name__ == "__main__":
    main()
