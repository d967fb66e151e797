"""The scikit-learn adapters: they check what users pass and hand it to `gmmclf.model`."""
