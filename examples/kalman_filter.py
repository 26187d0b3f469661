"""A Kalman filter that coasts through missing readings."""

import numpy as np


def kalman_filter(readings, motion, sensor, drift=0.1, noise=1.0):
    """The estimated state after each reading. A reading that holds a NaN is missing."""
    mean = np.zeros(len(motion))
    covariance = np.identity(len(motion))
    estimates = np.zeros((len(readings), len(motion)))
    for t in range(len(readings)):
        mean = motion @ mean
        covariance = motion @ covariance @ motion.T + drift * np.identity(len(motion))
        if np.isfinite(readings[t]).all():
            surprise = sensor @ covariance @ sensor.T + noise * np.identity(len(sensor))
            gain = np.linalg.solve(surprise, sensor @ covariance).T
            mean += gain @ (readings[t] - sensor @ mean)
            covariance -= gain @ surprise @ gain.T
        estimates[t] = mean
    return estimates
