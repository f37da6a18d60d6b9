"""The default network, PU-GCN in local frames, and the features that it sees."""
