"""What is fitted to inputs and targets, and the cross-prediction of any of them."""
