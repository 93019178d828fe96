"""The classifiers' constants, all of them.

They were chosen on validation splits of training data, and serve every corpus. The benchmarks halve
and double each in turn, to show how much it matters.
"""

from typing import NamedTuple


class BlockSettings(NamedTuple):
    """The prior of one block of features."""

    slope: float  # the softmax weights' mean is this times the features of a good name
    scale: float  # their sd about that mean
    tree: float  # the share of the class covariance that the taxonomy takes
    names: float  # the share that the cosines between good names take
    pool: float  # how much an unlabelled text counts, a labelled one counting 1
    softmax: float  # the softmax model's part of the stack, before any label is seen
    generative: float  # the generative model's


WORDS = BlockSettings(slope=8, scale=7, tree=0.4, names=0.3, pool=1, softmax=0.18, generative=0.2)
MEANING = BlockSettings(
    slope=20, scale=10, tree=0.2, names=0.6, pool=0.25, softmax=0.35, generative=0.6
)
INTERCEPT_SCALE = 3.0  # the sd of a softmax model's intercepts

# The generative models
SMOOTHING = 0.01  # what naive Bayes adds to each word's total in each class
NAME_PULL = 0.4  # a class's centre is expected this far towards its name
CENTRE_VARIANCE = 0.6  # about that point, as a share of a text's variance about the centre
SHARPNESS = 20.0  # logits for each unit of cosine to a centre
ROUNDS = 4  # of EM, on the unlabelled texts
BALANCE = 0.5  # how far EM holds the pool's mix of classes to the labels': 0 not at all, 1 fully

# The stack
TOTAL_TRUST = 1.35  # the sum of the models' multipliers, before any label is seen
DOUBT = 0.3  # the sd of a multiplier about that
USUAL_NOISE = 0.02  # the share of the labels that is expected to be random

# These trade accuracy for time and memory.
LEAST_PAIR_TEXTS = 3  # a pair of words is a feature if so many labelled texts have it
MOST_PAIRS = 20_000
MOST_UNLABELLED = 10_000
ENOUGH_HELD_OUT = 2000  # texts, after which no more folds are fitted
TOLERANCE = 1e-3  # of the search for a mode, as a share of the log posterior density
