"""Steps that learn from the rows before the fit: imputation, robust weights and band weights."""
