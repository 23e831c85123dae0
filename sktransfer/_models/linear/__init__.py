"""The linear part: slopes in the columns' own units, and effects of levels."""
