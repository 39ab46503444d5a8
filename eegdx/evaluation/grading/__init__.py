"""The grade of a study or an evaluation: the tests behind it, the rule that decides, and the result as data."""
