"""`python -m mtut`, which is also how torchrun starts it."""

from mtut.cli import main

main()
