"""Classifiers of raw texts, with nothing to tune."""

from bayestext.classifier._ratings import RatingClassifier
from bayestext.classifier._tags import TagClassifier
from bayestext.classifier._text import TextClassifier

__all__ = ["RatingClassifier", "TagClassifier", "TextClassifier"]
