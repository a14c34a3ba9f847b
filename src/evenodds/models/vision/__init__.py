"""VGG-16 on a column of images. torch loads only when a model is fitted or asked to predict."""

from evenodds.models.vision.classifier import VGG16Classifier

__all__ = ["VGG16Classifier"]
