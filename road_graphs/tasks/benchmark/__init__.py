"""Node classification on one large graph, with some classes held out."""
