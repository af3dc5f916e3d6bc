"""The parts of the package that need PyTorch: `capture` and `measure`. Nothing else imports them at start-up."""
