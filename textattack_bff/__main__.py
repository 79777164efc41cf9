"""`python -m textattack_bff`, which `accelerate launch -m` needs where there is no TextAttack."""

from textattack_bff.cli.main import main

main()
