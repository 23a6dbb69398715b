from bocli.interface.cli import main

main()
