"""Classification as duels between pairs of classes, for cross-validation and the final fit."""
