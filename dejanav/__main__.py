"""``python -m dejanav``."""

from dejanav.cli import main

if __name__ == "__main__":
    main(prog_name="dejanav")
