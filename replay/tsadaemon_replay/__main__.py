from tsadaemon_replay.cli import main

main()
