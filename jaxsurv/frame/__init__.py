"""The data-frame level: formulas and checks around the array level, in float64."""
