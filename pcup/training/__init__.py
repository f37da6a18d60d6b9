"""Data sets, the scanner simulator, losses and the training loop. Upsampling never imports this."""
