"""One file for each training method. `registry.py` names them."""
