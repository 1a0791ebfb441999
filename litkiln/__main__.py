from litkiln.cli import main

main()
