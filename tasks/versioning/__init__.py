"""The one home of DVC: the stage graph, its locks, and the files that the stages leave."""
