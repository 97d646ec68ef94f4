"""Features and augmentation for images."""
