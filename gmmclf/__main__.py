"""Run the command as `python -m gmmclf`."""

from gmmclf.cli import main

if __name__ == "__main__":
    main(prog_name="gmmclf")
