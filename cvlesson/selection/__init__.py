"""The searches for a classifier and for a policy, the advice, and the learning curve. They return values."""
