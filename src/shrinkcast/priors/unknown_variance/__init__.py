"""Any prior, when the standard errors are themselves estimates."""
