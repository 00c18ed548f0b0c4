from tsadaemon.cli.main import main

main()
