"""What a two-class model would be worth in a clinic: thresholds, calibration, prevalence and subgroups."""
