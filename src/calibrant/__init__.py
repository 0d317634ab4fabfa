"""Find out whether predicted probabilities mean what they say."""
