"""`python -m road_graphs`, which is how `torchrun` starts the command."""

from road_graphs.cli.main import main

if __name__ == "__main__":
    main()
