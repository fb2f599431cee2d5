"""`python -m utopia` is the `utopia` command."""

from utopia.cli.main import app

if __name__ == "__main__":
    app(prog_name="utopia")
