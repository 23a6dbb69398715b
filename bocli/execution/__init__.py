"""Running one trial: fill the template, launch, poll, cancel, read the outputs."""
