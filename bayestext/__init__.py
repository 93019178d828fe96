"""Bayesian text classification: one likelihood, three priors."""

from bayestext.corpus import read_corpus, write_table
from bayestext.estimator import BayesianSoftmaxClassifier
from bayestext.text import Tfidf

__all__ = ["BayesianSoftmaxClassifier", "Tfidf", "read_corpus", "write_table"]
