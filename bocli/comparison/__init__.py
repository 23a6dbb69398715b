"""`bocli models`: regressions and Gaussian processes side by side, with their fitted values. No search uses them."""
