"""`harden`: from a weak model to a harder one. It only calls training and evaluation."""
