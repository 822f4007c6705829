from ptts.cli import main

main()
