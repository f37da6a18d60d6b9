"""The published networks, as their papers give them: PU-Net, 3PU, PU-GAN and PU-GCN."""
