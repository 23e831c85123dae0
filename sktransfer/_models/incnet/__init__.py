"""IncNet: learning row by row, with a Kalman filter and a changing number of units."""
