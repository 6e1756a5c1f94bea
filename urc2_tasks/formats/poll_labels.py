"""The labels and reliabilities that the vote model finds in a poll, as tables to take away."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from urc2_tasks.formats.polls import Poll
from urc2_tasks.methods.arrays import Floats
from urc2_tasks.methods.mixture import Mixture, fit_mixture
from urc2_tasks.methods.voters import Voters, fit_voters


@dataclass(frozen=True)
class FittedPoll:
    poll: Poll

    @cached_property
    def mixture(self) -> Mixture:
        return fit_mixture(self.poll.tally)

    @cached_property
    def voters(self) -> Voters:
        return fit_voters(self.poll.ballots, None, *self.poll.tally.shape)

    @cached_property
    def posterior(self) -> Floats:
        """Weighs each voter where they are named."""
        return self.voters.posterior if self.poll.voters else self.mixture.posterior(self.poll.tally)

    def labels(self) -> pd.DataFrame:
        """An example without a vote for a class gets no label."""
        poll = self.poll
        rows = pd.DataFrame(self.posterior.round(6), columns=[f"p_{name}" for name in poll.classes])
        labels = pd.Series(np.array(poll.classes)[self.posterior.argmax(axis=1)], name="label")
        voted = pd.concat([labels, rows], axis=1)[poll.tally.any(axis=1)]
        return pd.concat([pd.Series(poll.ids, name="id"), voted], axis=1)

    def reliabilities(self) -> pd.DataFrame:
        """The busiest voter first."""
        fit, cast = self.voters, np.bincount(self.poll.ballots.voter)
        rows = pd.DataFrame({"voter": self.poll.voters[: len(cast)], "votes": cast})
        rows = rows.assign(reliability=fit.accuracy, low=fit.low, high=fit.high).round(4)
        return rows[cast > 0].sort_values(["votes", "voter"], ascending=[False, True])
