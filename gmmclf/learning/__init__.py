"""How models are fitted. `classifier.fit_classifier` reads as the whole recipe."""
