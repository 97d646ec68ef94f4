"""Classification as duels between pairs of classes, shared by cross-validation and the final fit."""
