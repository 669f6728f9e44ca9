from rigbench.cli.main import main

main(prog_name="rigbench")
