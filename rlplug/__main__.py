from rlplug.cli import main

main()
