"""The embedded simulator: scenes, rendering, motion and noise. It needs no GPU or display."""
