"""Choose a plan: by the user's tuning records, then those shipped for the device, then the cost model."""

from clconv.selector.candidates import Candidate, Planner
from clconv.selector.ranking import Ranking, guess, rank, rank_by
from clconv.selector.wishes import Wish, choices, choose, wish

__all__ = ["Candidate", "Planner", "Ranking", "Wish", "choices", "choose", "guess", "rank", "rank_by", "wish"]
