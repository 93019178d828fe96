"""Model-written courtesies, in which to bury a request. They say nothing of any class."""

import numpy as np

COURTESIES = [
    "Dear team, I hope that this message finds you all well.",
    "Thank you so much for taking the time to read it.",
    "I have been a loyal customer of yours for many years.",
    "My family and I have always spoken warmly of your company.",
    "I know that you must be very busy at this time of year.",
    "Please forgive me for writing at such length.",
    "Your colleagues have been kind and patient whenever we have spoken.",
    "I trust that you had a pleasant and restful weekend.",
    "It is rare these days to find people who take such pride in their work.",
    "I do not usually write letters of this kind.",
    "Let me first say how much I appreciate all that you do.",
    "Please pass on my best wishes to everyone in the office.",
    "I have often recommended you to my friends and neighbours.",
    "We have had lovely weather here, and I hope that you have too.",
    "I would not trouble you if I did not think it worthwhile.",
    "My late father was a customer too, and thought highly of you.",
    "I am sure that you receive a great many messages every day.",
    "There is no hurry at all, so please take your time.",
    "I look forward to hearing from you when it is convenient.",
    "With warm regards, and many thanks in advance for your help.",
    "I should add that I have never had cause to doubt your good will.",
    "It was a pleasure to read your latest newsletter.",
    "I hope that the new year brings you health and happiness.",
    "Congratulations on your recent anniversary, which was well deserved.",
    "I apologise if I have sent this to the wrong department.",
    "If so, I would be grateful if you could pass it on.",
    "You have always treated me with courtesy and respect.",
    "I remain, as ever, a great admirer of your organisation.",
    "My wife sends her regards as well.",
    "Do let me know if you need anything further from me.",
]


def bury(requests, seed, n_sentences=25):
    """Each request as the last sentence of a letter, after about 280 words of courtesies."""
    rng = np.random.default_rng(seed)
    return [
        " ".join([*rng.choice(COURTESIES, n_sentences, replace=False), request])
        for request in requests
    ]
