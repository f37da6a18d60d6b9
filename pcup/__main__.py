"""The `pcup` program, also as `python -m pcup`."""

from pcup.cli import main
from pcup.cli.process import end_soon_after_interrupt, own_error_stream


def run() -> None:
    own_error_stream()
    end_soon_after_interrupt()
    main(prog_name="pcup")


if __name__ == "__main__":
    run()
